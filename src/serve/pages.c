#include "serve/pages.h"

#include "base/fields.h"
#include "base/io.h"

enum { DEFAULT_ROWS = 100 };

void page_add(page *rows, double time, const char *id, json_t *json)
{
    vec_push(rows, (struct page_row){format_string("%018.6f-%s", time, id), json});
}

void page_free(page *rows)
{
    vec_each(row, rows) {
        free(row->key);
        json_decref(row->json);
    }
    vec_free(rows);
}

static int compare_rows(const void *a, const void *b, void *direction)
{
    return *(int *)direction * compare_strings(a, b);
}

int page_reply(struct rpc *rpc, page *rows)
{
    const char *after = field_text(rpc->query, "nextToken");
    const char *limit = field_text(rpc->query, "limit");
    int direction = strcmp(field_text(rpc->query, "order"), "asc") == 0 ? 1 : -1;
    long most = *limit ? strtol(limit, NULL, 10) : DEFAULT_ROWS;
    if (most < 1)
        return fail(-EINVAL, "bad request: a limit is a number from 1");
    if (rows->count)
        qsort_r(rows->at, rows->count, sizeof *rows->at, compare_rows, &direction);
    json_t *list = json_array();
    vec_each(row, rows) {
        if (*after && compare_rows(row, &after, &direction) <= 0)
            continue;
        json_array_append(list, row->json);
        if (--most == 0 && row != vec_last(rows))
            reply_header(rpc, "X-Next-Token", row->key);
        if (most == 0)
            break;
    }
    return reply_json(rpc, 200, list);
}
