/* What SEM_UNDO will add to semaphores when a process ends. */
#pragma once

#include "proc/state/sysv.h"

int sysv_capture_undo(const struct processes *processes, struct sysv *sysv);
/* Once the semaphores are made anew, which has cleared all of it. */
int sysv_restore_undo(struct process *process, const struct sysv *sysv);
