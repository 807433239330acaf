/* The life of a request: it finds its route and is let in, takes its body, and is answered. */
#pragma once

#include "serve/rpc.h"

/* A failure of these two is kept, and becomes the answer. */
void rpc_begin(struct rpc *rpc);
void rpc_receive(struct rpc *rpc, const char *data, size_t size);
/* Leaves a reply of bytes or a stream. */
void rpc_answer(struct rpc *rpc);
void rpc_free(struct rpc *rpc);
