/* What a process may use, and how eagerly it is run: all that `ulimit`, `nice`, `chrt`, `ionice`
 * and `taskset` set. A command gets its caller's, not those of whoever started the daemon. */
#pragma once

#include <jansson.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/resource.h>

struct resources {
    bool is_set;
    struct rlimit limits[RLIMIT_NLIMITS];
    int nice, policy, io_priority;
    cpu_set_t cpus;
};

/* A pid of 0 stands for the caller. */
void resources_of(pid_t pid, struct resources *ret);
json_t *resources_json(const struct resources *resources);
/* Leaves them unset if `json` is not such. */
void resources_read(const json_t *json, struct resources *ret);

/* Takes as much of them as this process may. It allocates nothing. */
void resources_take(const struct resources *resources);
/* Drops every restraint that this process can drop without privilege. */
void resources_shed(void);
/* The name of something that a process cannot pass on as much of as is wanted, or NULL. */
const char *resources_lacking(pid_t pid, const struct resources *wanted);
/* Mends that, which takes root. */
void resources_raise(pid_t pid, const struct resources *wanted);
