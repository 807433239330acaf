/* How init starts a command. */
#pragma once

#include "jail/jail.h"

/* What every command gets. */
struct spawn_setting {
    int cgroup_procs[CONTROLLERS]; /* -1 where there is none */
    uint64_t file_size_limit;
};

/* Returns the pid, or 0 with the errno of a program that cannot be run in `exec_error`. */
int spawn_command(const struct spawn_setting *setting, const struct command *command,
                  int *exec_error);
