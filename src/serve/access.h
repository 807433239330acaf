/* Who may ask, and how often. */
#pragma once

#include "serve/rpc.h"

struct allowance allowance_new(double rate);

int access_check_key(const struct rpc *rpc);
/* Gives the id of the sandbox that the request is for and has the token of. For /files a signed
 * URL will do, which names no sandbox. */
int access_check_token(const struct rpc *rpc, char **id);
/* Counts a request, which those checks have passed or failed with `result`. Strangers have an
 * allowance of their own, so that they cannot use up that of clients. */
int access_count(struct server *server, int result);
