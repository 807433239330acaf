/* A guest's time, and pausing it. A paused guest is a sandbox that is stopped: it is on the disk
 * with its processes, and takes no memory. */
#pragma once

#include "serve/guests.h"

/* Reads a request's "timeout", and gives when that ends. */
int lifecycle_read_end(const struct rpc *rpc, double *ends);
/* As guest_check_running, but first resumes one that asked to be resumed by its use. */
int guest_wake(struct guest *guest, bool is_used);
/* Kills or pauses those whose time is up. */
void guests_expire(struct server *server);
/* What a client needs to reach it. */
json_t *guest_access_json(struct guest *guest);
/* The handler of the library's notices. */
void lifecycle_note(const char *notice);
