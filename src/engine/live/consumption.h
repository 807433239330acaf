/* What a sandbox's processes consume, as its own /proc tells it. Most sandboxes have no cgroup.
 *
 * The time of a process that has ended is in its parent's figures, and in the end in init's. Memory
 * is the proportional set size, so that what forks share counts once among them. */
#pragma once

#include <stdbool.h>

#include "jail/jail.h"

struct consumption {
    double cpu_time; /* seconds */
    uint64_t memory;
    size_t processes;
};

/* Memory takes a walk of each page table. */
struct consumption consumption_of(const struct jail *jail, bool with_memory);
