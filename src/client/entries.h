/* Asking the keeper about files. */
#pragma once

#include "client/handle.h"

/* `query` has the "depth" and any other field of struct entry_query, and is taken over. `inotify`
 * may be -1. */
int entries_ask(deltabox *sandbox, const char *path, json_t *query, int inotify, json_t **rows);
/* Replaces the file's extended attributes that begin with "user." and `prefix`. */
int entries_set_attributes(deltabox *sandbox, const char *path, const char *prefix, json_t *values);
