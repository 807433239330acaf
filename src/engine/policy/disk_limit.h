/* Ordinary filesystems have no quota that a user can set. So no file may be larger than the limit,
 * and the keeper watches the total, and ends the processes once that is past it and grows. */
#pragma once

#include "engine/jobs/jobs.h"
#include "engine/live/instance.h"
#include "engine/policy/refusals.h"

struct disk_watch {
    uint64_t used, free; /* by the sandbox and on its disk, when last measured */
    int64_t look_at, measure_at;
    bool was_idle; /* since it was last measured */
    int breaches;  /* in a row */
};

/* What a step looks at and acts on. */
struct disk_limit {
    struct disk_watch *watch;
    const json_t *policy;
    struct refusals *refusals;
    struct instance *live;
    struct jobs *jobs;
    int dir; /* the sandbox's */
};

/* The bytes that count against the limit. `dir` is the sandbox's. */
uint64_t disk_limit_measure(const struct instance *live, int dir);
/* Returns when it is next due, or 0. */
int64_t disk_limit_step(const struct disk_limit *of);
