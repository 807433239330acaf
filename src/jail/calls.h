/* Hears, by seccomp notification, of the calls that the keeper must see before they happen. The
 * table of kernel state says which. */
#pragma once

#include "jail/jail.h"
#include "jail/kernel_state.h"

struct reported_call {
    int listener;
    uint64_t id;
    pid_t task;
    struct seccomp_data data;
    const struct kernel_rule *rule;
    /* The directories that it would move, or what it would link or watch; else -1. */
    int entries[2];
};

/* Takes over the listener of one load of the filter. */
void calls_listen(struct jail *jail, int listener);
/* Returns 1 unless the call is answered already. */
int call_receive(const struct jail *jail, int listener, struct reported_call *call);
/* The absolute path that a task names, or NULL. The caller frees it. */
char *call_path(pid_t task, int dir, uint64_t address);
void call_refuse(struct reported_call *call, int error);
/* Returns false if the call was interrupted meanwhile. */
bool call_allow(struct reported_call *call);
