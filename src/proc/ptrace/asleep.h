/* When a task fell asleep in its call. The kernel does not say how much of some timeouts is left,
 * but its scheduler notes when each task last ran. */
#pragma once

#include "proc/process.h"

/* Call it just before the task is stopped, which makes it run. */
void asleep_note(const struct process *process, struct task *task);
/* Once it is held, and before it runs again, moves its `asleep_since` back as far as is sure. */
void asleep_backdate(const struct process *process, struct task *task);
