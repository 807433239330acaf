#include "engine/policy/refusals.h"

#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "engine/sandbox.h"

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

void refusals_note(struct sandbox *sandbox, const char *kind, const char *what, const char *flag,
                   uint64_t count)
{
    struct refusals *refusals = &sandbox->refusals;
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
    saver_note(sandbox, SAVE_SOON);
}

static void note_hits(struct sandbox *sandbox, enum controller controller, const char *kind,
                      const char *what)
{
    uint64_t *seen = &sandbox->live->hits[controller],
             hits = cgroup_hits(&sandbox->live->jail.cgroup, controller);
    if (hits > *seen)
        refusals_note(sandbox, kind, what, SHORT_TEXT("a higher --%s", kind), hits - *seen);
    *seen = hits > *seen ? hits : *seen;
}

void refusals_update(struct sandbox *sandbox)
{
    gateway_serve(&sandbox->gateway);
    note_hits(sandbox, CGROUP_MEMORY, "memory", "a process was killed, out of memory");
    note_hits(sandbox, CGROUP_PIDS, "pids", "a new process or thread");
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
