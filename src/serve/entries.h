/* Entries as E2B describes them. A file's metadata is those of its extended attributes that begin
 * with "user.e2b.". */
#pragma once

#include <deltabox.h>
#include <jansson.h>

#define METADATA_PREFIX "e2b."

/* From a row of engine/ops/entries.h. */
json_t *entry_json(const json_t *row);
int entry_find(deltabox *sandbox, const char *path, json_t **entry);
