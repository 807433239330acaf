/* System V message queues. The keeper is in the sandbox's IPC namespace for all of these. */
#pragma once

#include "proc/state/sysv.h"

int sysv_capture_queues(struct sysv *sysv);
int sysv_restore_queues(const struct sysv *sysv);
