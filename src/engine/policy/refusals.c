#include "engine/policy/refusals.h"

#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"

enum { ROWS_MAX = 1000 };

static json_t *find_row(const json_t *rows, const char *kind, const char *what)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        if (strcmp(field_text(row, "what"), what) == 0 &&
            strcmp(field_text(row, "kind"), kind) == 0)
            return row;
    }
    return NULL;
}

json_t *refusals_note(struct refusals *refusals, const char *kind, const char *what,
                      const char *flag, uint64_t count)
{
    if (!refusals->rows)
        refusals->rows = json_array();
    json_t *row = find_row(refusals->rows, kind, what);
    if (!row && json_array_size(refusals->rows) >= ROWS_MAX && strcmp(kind, "network") == 0)
        row = find_row(refusals->rows, kind, what = "other hosts"), flag = "--allow";
    if (!row)
        json_array_append_new(refusals->rows,
                              row = json_pack("{ss so so}", "kind", kind, "what",
                                              printable_json(what), "flag", printable_json(flag)));
    json_object_set_new(row, "count",
                        json_integer((json_int_t)(field_number(row, "count") + (double)count)));
    json_object_set_new(row, "serial", json_integer((json_int_t)++refusals->serial));
    json_object_del(row, "moot");
    return row;
}

static bool lacked_one_of(const json_t *row, const json_t *hosts)
{
    const char *host = strchr(field_text(row, "flag"), ' ');
    for (size_t i = 0; host && i < json_array_size(hosts); i++)
        if (json_is_string(json_array_get(hosts, i)) &&
            strcmp(json_string_value(json_array_get(hosts, i)), host + 1) == 0)
            return true;
    return false;
}

void refusals_make_moot(struct refusals *refusals, const json_t *hosts)
{
    for (size_t i = 0; i < json_array_size(refusals->rows); i++)
        if (!hosts || lacked_one_of(json_array_get(refusals->rows, i), hosts))
            json_object_set_new(json_array_get(refusals->rows, i), "moot", json_true());
}

json_t *refusals_since(const struct refusals *refusals, uint64_t serial, const char *kind)
{
    json_t *rows = json_array();
    for (size_t i = 0; i < json_array_size(refusals->rows); i++) {
        json_t *row = json_array_get(refusals->rows, i);
        if (field_number(row, "serial") > (double)serial &&
            (!kind || strcmp(field_text(row, "kind"), kind) == 0))
            json_array_append(rows, row);
    }
    return rows;
}
