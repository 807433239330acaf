/* What is derived from the key. A sandbox's token comes from the key and its id, so none is stored,
 * and it is good for no other sandbox. */
#pragma once

#include "serve/server.h"

/* Sets the server's identity. */
int tokens_start(struct server *server);
void token_of(const struct server *server, const char *id, char token[DIGEST_TEXT_SIZE]);
