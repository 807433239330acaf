/* Stops every task of a sandbox, lets them go again, or ends them.
 *
 * Tasks are seized with ptrace, which needs no cgroup and sends no signal that a program could
 * see. They are found from init downwards, by the lists of children in /proc. A running process
 * can fork meanwhile, so the search repeats until it finds nothing new. Between freezes no task
 * is traced, so programs run at full speed and can be debugged. */
#pragma once

#include "proc/process.h"

/* Thaw even on failure. */
int processes_freeze(struct processes *processes);
/* The same, as if the processes with these pids of the host were not there. */
int processes_freeze_except(struct processes *processes, const struct index *spared);
void processes_thaw(struct processes *processes);
/* Ends the frozen processes whose `seen` is false, and frees their pids. */
int processes_kill_unseen(struct processes *processes);
/* Likewise for those that cannot be saved. */
int processes_kill_refused(struct processes *processes);
