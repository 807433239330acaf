/* E2B's network settings, as rules that are never wider than the server's. */
#pragma once

#include "serve/guests.h"

/* Checks the settings of a request, and gives those that count: an object with any of "allowOut"
 * and "denyOut". It is empty if they leave the server's rules as they are. */
int network_read(const struct server *server, const json_t *given, const json_t *internet,
                 json_t **network);
/* Replaces the sandbox's rules. */
int network_apply(const struct server *server, deltabox *sandbox, const json_t *network);
