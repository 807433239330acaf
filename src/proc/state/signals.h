/* Signal handlers and pending signals. ptrace can read a queue of signals but not fill it, so a
 * restored thread empties its own and sends each saved signal to itself. SIGSTOP and SIGTRAP
 * would disturb our own calls, so they are owed: the keeper notes them, and sends them when it
 * lets the thread go. */
#pragma once

#include "proc/image.h"

int signals_peek(const struct task *task, bool shared, signal_list *pending);
/* Our calls inside take the two signals that they cannot block. The task owes them until it runs.
 */
void signals_add_owed(const struct task *task, signal_list *pending);
uint64_t signals_owed(const struct process_image *image, const struct thread_image *thread);
/* Plans reading the actions that are not the default into an array of SIGNAL_COUNT. */
void signals_plan_query(struct plan *plan, const struct status *status, remote_address actions);
void signals_plan_actions(struct plan *plan, const struct status *live,
                          const struct process_image *image);
/* Plans replacing the thread's pending signals, and in the leader those of the process. */
int signals_plan_queue(struct plan *plan, const struct task *task,
                       const struct process_image *image, const struct thread_image *thread);
