/* E2B's snapshots are saved templates. Their names in the store begin with a part of the server's
 * identity, so that a client can reach no other. */
#pragma once

#include "serve/server.h"

/* The caller frees it. */
char *snapshot_stored_name(const struct server *server, const char *id);
/* Gives the record of the guest that it was taken of, or -ENOENT. */
int snapshot_find(const struct server *server, const char *id, json_t **record);
