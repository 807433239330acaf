/* Who may ask, and how often. A sandbox's token is derived from the key and its id, so none is
 * stored, and it is good for no other sandbox. */
#pragma once

#include "serve/rpc.h"

/* Sets the server's identity. */
int access_start(struct server *server);
void access_token_of(const struct server *server, const char *id, char token[DIGEST_TEXT_SIZE]);

struct allowance allowance_new(double rate);

int access_check_key(const struct rpc *rpc);
/* Gives the id of the sandbox that the request is for and has the token of. For /files a signed
 * URL will do, which names no sandbox. */
int access_check_token(const struct rpc *rpc, char **id);
/* Counts a request, which those checks have passed or failed with `result`. Strangers have an
 * allowance of their own, so that they cannot use up that of clients. */
int access_count(struct server *server, int result);
