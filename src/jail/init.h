/* Pid 1 of a sandbox. It sets up the namespaces, confines itself, and then starts commands,
 * which inherit that confinement. It reaps orphans and reports them to the keeper. It is never
 * part of a checkpoint, and it ends when the keeper's end of its socket closes. */
#pragma once

#include <sched.h>

#include "jail/jail.h"

enum {
    JAIL_NAMESPACES =
        CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS,
};

_Noreturn void init_main(int control, const struct jail_spec *spec, const struct cgroup *cgroup);
