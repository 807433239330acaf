/* Calls that a freeze has broken into.
 *
 * The invariant: a task may be stopped anywhere and any number of times, and its call returns with
 * the result and the registers that it would have had. A held task is in one of three states:
 *
 *   outside a call    its registers are left alone
 *   to be restarted   the kernel makes the same call again, or fails it if a handler runs first
 *   continued         the same call again would be wrong, since a part is done or a timeout has
 *                     begun; so the stub makes what is left, and then returns to the program
 *
 * A task that is stopped while it is continued is taken back to its own call first, so
 * continuations never pile up. proc/arch has the registers' side of this. */
#pragma once

#include "proc/process.h"

/* Whether a call of this number can have a timeout that would start over. */
bool interrupted_may_time_out(uint64_t number);
/* Whether a held task is at a call that may have to be continued. */
bool interrupted_may_continue(const struct task *task);
/* Whether it may only look so, being back from a signal handler. The second finds out, in a process
 * that has the stub. */
bool interrupted_is_in_doubt(const struct task *task);
void interrupted_settle(struct task *task);
/* Continues it if need be. The process has the stub. */
void interrupted_continue(const struct process *process, struct task *task);
/* Before a task runs again: counts the pause towards a timeout that the kernel keeps as time left.
 */
void interrupted_resume(const struct task *task);
