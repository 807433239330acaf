/* A request to create a sandbox, on its way from the daemon to a keeper.
 *
 * The daemon hands one that repeats the last to a parked sandbox, with the client's socket as the
 * last descriptor, and waits for no answer. If that sandbox proves stale, its keeper returns the
 * request in the same form. */
#pragma once

#include "daemon/pool.h"
#include "fs/volume/volume_set.h"

#define CREATION_RETURNED "create-anew" /* the verb of a request that is returned */

/* The origin points into the request. */
int creation_read_origin(const struct message *request, struct origin *origin);
/* Makes it the pool's origin, and returns whether it was that already. */
bool creation_repeats(struct pool *pool, const struct message *request);
/* Returns whether a parked sandbox has got it. */
bool creation_hand_over(struct pool *pool, int client, const struct message *request);
int creation_take_client(struct message *request);
/* If there is no daemon to take it, the client is told to ask again. */
void creation_return(int client, const struct message *request);
