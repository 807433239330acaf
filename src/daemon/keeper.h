/* A keeper is the process that owns one sandbox and answers its clients. It has one thread, since
 * ptrace belongs to a thread. */
#pragma once

#include "daemon/loop.h"
#include "daemon/pool.h"
#include "daemon/sequel.h"
#include "engine/ops/ops.h"
#include "engine/ops/recycle.h"
#include "engine/policy/lease.h"

struct client {
    int socket;
    uint64_t attached; /* the job whose pipes it pumps */
    uint64_t awaited;  /* the job whose exit is its next reply */
    struct waiting *waiting;
};

/* What a sandbox needs to be recycled. */
struct recycling {
    int pool; /* its end of the socket in its parent's or the daemon's pool, or -1 */
    int64_t joined_at;
    struct pristine pristine;
};

struct keeper {
    struct sandbox sandbox;
    struct lease lease;
    int listener, signals;
    struct loop loop;
    int64_t prewarm_at; /* while a client waits for a command; else 0 */
    VEC(struct client) clients;
    struct pool forks;
    struct recycling recycling;
};

/* Starts the lease on these terms, and reports how the sandbox's start went to `starter`. Removes
 * the sandbox if that was badly. */
void keeper_announce(struct keeper *keeper, int result, json_t *terms, int starter);
/* For a fork: the same, and ends unless its parent says that all forks started. */
void keeper_announce_fork(struct keeper *keeper, int result, json_t *terms);
/* Removes the sandbox, tells `client` unless that is -1, and exits. */
_Noreturn void keeper_end(struct keeper *keeper, int client);
/* The same for a stop. Returns only if that fails. */
int keeper_stop(struct keeper *keeper, int client);
/* Gives `client` its reply, unless that is -1, and closes every connection. */
void keeper_say_last(struct keeper *keeper, int client, int result);
/* Takes over the socket, which may be -1. */
void keeper_join_pool(struct keeper *keeper, int socket);
/* From now on it will not be recycled. */
void keeper_leave_pool(struct keeper *keeper);
/* For a forked keeper: closes the parent's connections, and forgets its lease. */
void keeper_disconnect(struct keeper *keeper);
