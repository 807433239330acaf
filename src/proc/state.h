/* What the kernel holds for a process and its threads, apart from memory and descriptors. */
#pragma once

#include "proc/image.h"

int state_capture(struct process *process, struct process_image *image);
/* Whether the differences are all ones that state_restore can undo in place. */
bool state_can_rewind(const struct process *process, const struct process_image *image);
/* Runs `plan` in the leader, with the leader's part added, and then the other threads' parts. */
int state_restore(struct process *process, const struct process_image *image, struct plan *plan);
/* Plans setting the bounds of the heap and the arguments, and with `program` that too. */
void state_plan_exec_facts(struct plan *plan, const struct process_image *image, bool program);
void state_plan_directory(struct plan *plan, const struct process *process,
                          const struct process_image *image);
/* Sets what a new thread has for life: its rseq area, its priority and its credentials. */
int state_start_thread(struct process *process, struct task *task,
                       const struct process_image *image, const struct thread_image *thread);

/* The kernel tells a thread its CPU in its rseq area, and only when that changes. So what it last
 * wrote there has to outlast a rewind of the memory. */
struct rseq_ids *state_read_rseq_ids(const struct process *process,
                                     const struct process_image *image);
void state_keep_rseq_ids(const struct process *process, const struct process_image *image,
                         const struct rseq_ids *ids);
