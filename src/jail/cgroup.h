/* Limits on memory, CPU and processes, by cgroups beneath the daemon's own: of v2 for each
 * controller that it has there, and else of v1. Init stays outside, so that no limit can end it. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

enum controller { CGROUP_MEMORY, CGROUP_CPU, CGROUP_PIDS, CONTROLLERS };

struct limits {
    uint64_t memory, pids; /* 0 for none */
    double cpus;
};

struct cgroup {
    char *paths[CONTROLLERS];       /* NULL where there is no limit */
    char *procs_files[CONTROLLERS]; /* the files that a task writes 0 to, to join; NULL for a repeat
                                     */
};

/* For the daemon, while it is alone in its cgroup: v2 gives controllers only to an empty one. */
void cgroups_prepare(void);
/* The lowest limit on the memory of the daemon's own cgroup and those above, or `most`. */
uint64_t cgroups_own_memory(uint64_t most);
/* Remove it even on failure. */
int cgroup_create(const struct limits *limits, unsigned number, struct cgroup *cgroup);
/* How often memory has run out, or a fork was refused. */
uint64_t cgroup_hits(const struct cgroup *cgroup, enum controller controller);
/* Once its processes have ended. */
void cgroup_remove(struct cgroup *cgroup);
void cgroup_forget(struct cgroup *cgroup);
