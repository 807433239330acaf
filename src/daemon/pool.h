/* The forks of one keeper that may be recycled; see engine/ops/recycle.h.
 *
 * A keeper holds on to the socket over which a fork reported its start. When that fork is removed
 * it parks: it sends a byte, and waits a short time for one in return, on which it starts again as
 * a new fork. It has its parent's history as that was when it was first forked, so it is taken only
 * while the parent's manifest is the same. Closing the socket ends a parked fork, so none outlives
 * its parent. */
#pragma once

#include "engine/sandbox.h"

struct pool {
    fd_list members; /* parked or still in use, oldest first */
    buffer origin;   /* the checkpoint's id and the manifest that they were forked from */
};

/* How long a parked fork waits, in milliseconds. With 0, none is recycled. */
int pool_patience(void);
/* Lets go of those that have ended, or will not be recycled. */
void pool_prune(struct pool *pool);
/* Before forks are made: the same, and lets go of all if their origin is another.
 * So parked ones never take namespaces or inotify instances that the new ones need. */
void pool_update(struct pool *pool, const struct checkpoint *checkpoint, const buffer *manifest);
/* Takes over the socket of a fork that has started. */
void pool_add(struct pool *pool, int socket);
/* Tells a parked fork to start, and returns its socket; or -1. */
int pool_take(struct pool *pool);
void pool_close(struct pool *pool);

/* For a fork, with its end of the socket. */
bool pool_is_open(int socket);
bool pool_offer(int parent);
/* Returns whether it was taken, before its time was up and before any SIGTERM. */
bool pool_await(int parent, int signals);
