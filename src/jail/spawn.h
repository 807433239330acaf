/* How init starts a command. The child shares init's memory until its exec, as after vfork,
 * since that memory is a copy of the keeper's and a fork would copy its page tables for every
 * command. So the child must not allocate, and it reports a failure by writing to that memory. */
#pragma once

#include "jail/jail.h"

/* What every command gets. */
struct spawn_setting {
    int cgroup_procs[CONTROLLERS]; /* -1 where there is none */
    uint64_t file_size_limit;
};

/* Gives the calling thread a user's ids, if they are set. Returns false with errno. */
bool spawn_become(const struct user_ids *user);
/* Returns the pid, or 0 with the errno of a program that cannot be run in `exec_error`. */
int spawn_command(const struct spawn_setting *setting, const struct command *command,
                  int *exec_error);
