/* A list that a client reads in pages, the newest first unless it asks otherwise. The token of the
 * next page is the key of the last row, so rows that come or go in between move no other. */
#pragma once

#include "serve/rpc.h"

struct page_row {
    char *key;
    json_t *json;
};
typedef VEC(struct page_row) page;

/* Takes over `json`. */
void page_add(page *rows, double time, const char *id, json_t *json);
int page_reply(struct rpc *rpc, page *rows);
void page_free(page *rows);
