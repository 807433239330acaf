/* The calls in which a thread may be left asleep, and for how long.
 *
 * A capture has the time that a timeout had left, and a sleeper's goes on running. So a capture
 * stands for the present only for a hundredth of that time, or REST_LEAST_NS if that is longer. */
#pragma once

#include "proc/process.h"

enum { REST_LEAST_NS = 100000000 };

/* For the registers with which one of its threads was captured. */
bool wait_can_go_on(const struct process *process, const registers *regs);
