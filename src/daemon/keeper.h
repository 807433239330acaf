/* A keeper is the process that owns one sandbox and answers its clients. It has one thread, since
 * ptrace belongs to a thread. */
#pragma once

#include "daemon/loop.h"
#include "daemon/pool.h"
#include "engine/ops/ops.h"
#include "engine/ops/recycle.h"

struct client {
    int socket;
    uint64_t attached; /* the job whose pipes it pumps */
    uint64_t awaited;  /* the job whose exit is its next reply */
};

/* What a fork needs to be recycled. */
struct recycling {
    int parent; /* its end of the socket in its parent's pool, or -1 */
    char parents_name[SANDBOX_NAME_MAX + 1];
    int64_t forked_at;
    struct pristine pristine;
};

#define RECYCLING_NONE ((struct recycling){.parent = -1, .pristine = PRISTINE_NONE})

struct keeper {
    struct sandbox sandbox;
    int listener, signals;
    struct loop loop;
    int64_t prewarm_at; /* while a client waits for a command; else 0 */
    VEC(struct client) clients;
    struct pool pool;
    struct recycling recycling;
};

/* Reports how the sandbox's start went to `starter`, and removes the sandbox if that was badly. */
void keeper_announce(struct keeper *keeper, int result, int starter);
/* Removes the sandbox, tells `client` unless that is -1, and exits. */
_Noreturn void keeper_end(struct keeper *keeper, int client);
/* The same for a stop. Returns only if that fails. */
int keeper_stop(struct keeper *keeper, int client);
/* Gives `client` its reply, unless that is -1, and closes every connection. */
void keeper_say_last(struct keeper *keeper, int client, int result);
/* From now on it will not be recycled. */
void keeper_leave_pool(struct keeper *keeper);
/* For a forked keeper: closes the parent's connections. */
void keeper_disconnect(struct keeper *keeper);
