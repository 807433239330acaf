/* The sandboxes that may be recycled: a keeper's forks, or those that the daemon created. See
 * engine/ops/recycle.h.
 *
 * The owner of a pool holds a socket to each member's keeper. When that sandbox is removed it
 * parks: it sends a byte, and waits a short time for a message, on which it starts again. All
 * members have one origin, which stands for all that the owner knows to matter to a new one.
 * Closing the socket ends a parked sandbox, so none outlives the owner. */
#pragma once

#include "base/message.h"

struct pool {
    fd_list members; /* parked or still in use, oldest first */
    buffer origin;
};

/* How long a parked sandbox waits, in milliseconds. With 0, none is recycled. */
int pool_patience(void);
/* Lets go of those that have ended, or will not be recycled. */
void pool_prune(struct pool *pool);
/* Before new ones are made: the same, and lets go of all if their origin is another. Returns
 * whether it is the same. */
bool pool_set_origin(struct pool *pool, const buffer *origin);
/* Takes over a socket. */
void pool_add(struct pool *pool, int socket);
/* Sends a parked one the message that starts it, and gives up its socket; or returns -1. */
int pool_take(struct pool *pool, const struct message *order);
void pool_close(struct pool *pool);

/* For a member, with its end of the socket. */
bool pool_is_open(int socket);
/* Returns whether it was taken, before its time was up and before any SIGTERM. */
bool pool_await(int socket, int signals, struct message *order);
