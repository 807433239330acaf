/* Pid 1 of a sandbox. */
#pragma once

#include <sched.h>

#include "jail/jail.h"

enum {
    JAIL_NAMESPACES =
        CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS,
};

/* A command's tag rides on RLIMIT_LOCKS, above this. Linux ignores that limit, and passes it
 * through fork, setsid and exec, so it marks descendants without a cgroup. */
#define TAG_BASE ((uint64_t)1 << 40)
enum { ALL_UNPINNED = -1 }; /* in place of a tag */

static inline bool limit_is_pinned(uint64_t limit)
{
    return limit / TAG_PINNED == TAG_BASE / TAG_PINNED + 1;
}

_Noreturn void init_main(int control, const struct jail_spec *spec, const struct cgroup *cgroup);
