/* Entries as E2B describes them. A file's metadata is those of its extended attributes that begin
 * with "user.e2b.". */
#pragma once

#include "serve/guests.h"

#define METADATA_PREFIX "e2b."

/* From a row of engine/ops/entries.h. */
json_t *entry_json(const json_t *row);
int entry_find(struct guest *guest, const char *path, json_t **entry);
/* The request's path of that name, expanded. The caller frees it. */
int rpc_path(struct rpc *rpc, const json_t *holder, const char *key, char **path);
