/* Stops every task of a sandbox, lets them go again, or ends them. */
#pragma once

#include "proc/process.h"

/* Thaw even on failure. */
int processes_freeze(struct processes *processes);
void processes_thaw(struct processes *processes);
/* Ends the frozen processes whose `seen` is false, and frees their pids. */
int processes_kill_unseen(struct processes *processes);
/* Likewise for those that cannot be saved. */
int processes_kill_refused(struct processes *processes);
