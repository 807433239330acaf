/* A keeper is the process that owns one sandbox and answers its clients. It has one thread, since
 * ptrace belongs to a thread. */
#pragma once

#include "daemon/loop.h"
#include "daemon/sequel.h"
#include "engine/ops/ops.h"

struct client {
    int socket;
    uint64_t attached; /* the job whose pipes it pumps */
    uint64_t awaited;  /* the job whose exit is its next reply */
    struct waiting *waiting;
};

struct keeper {
    struct sandbox sandbox;
    int listener, signals;
    struct loop loop;
    int64_t prewarm_at; /* while a client waits for a command; else 0 */
    VEC(struct client) clients;
};

/* Reports how the sandbox's start went to `starter`, and removes the sandbox if that was badly. */
void keeper_announce(struct keeper *keeper, int result, int starter);
/* Removes the sandbox, tells `client` unless that is -1, and exits. */
_Noreturn void keeper_end(struct keeper *keeper, int client);
/* The same for a stop. Returns only if that fails. */
int keeper_stop(struct keeper *keeper, int client);
/* For a forked keeper: closes the parent's connections. */
void keeper_disconnect(struct keeper *keeper);
