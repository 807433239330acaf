/* Pid 1 of a sandbox. */
#pragma once

#include <sched.h>

#include "jail/jail.h"

enum {
    JAIL_NAMESPACES =
        CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS,
};

_Noreturn void init_main(int control, const struct jail_spec *spec, const struct cgroup *cgroup);
