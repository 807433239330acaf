/* An answer that is written as it comes. libmicrohttpd pulls content, and the library's calls push
 * it. So another thread writes it into a socket, from which the connection's thread reads.
 *
 * The reader leaves one byte in the socket, and a writer that ends well takes it. If the writer
 * closes with that byte unread, the kernel gives the reader ECONNRESET after the last data. The
 * connection is then broken off, and the client cannot take a part for the whole. */
#pragma once

#include <sys/types.h>

#include "serve/rpc.h"

/* Makes the reply a stream, and returns the end to write to. */
int stream_open(struct rpc *rpc, const char *type);
int stream_write(int stream, const void *data, size_t size);
void stream_close(int *stream, bool is_whole);

/* Runs `produce` on a thread, whose waits fail with ESHUTDOWN once the client has left. Returns at
 * the first bytes that it writes, or with its result if it writes none. */
int stream_produce(struct rpc *rpc, const char *type, int (*produce)(struct rpc *rpc, int stream));

/* Waits for content. Returns 0 at its end, and less if it broke off or the client has left. */
ssize_t stream_read(struct rpc *rpc, char *into, size_t size);
/* Stops reading, and waits for a thread that produces. */
void stream_end(struct reply *reply);
