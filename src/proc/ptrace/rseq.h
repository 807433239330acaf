/* The kernel tells a thread its CPU in its rseq area, and only when that changes. So what it last
 * wrote there has to outlast a rewind of the memory. */
#pragma once

#include "proc/image.h"
#include "proc/process.h"

int rseq_read_area(const struct task *task, struct rseq_area *rseq);
/* Does for a stopped thread what the kernel does for a preempted one. After our calls it would no
 * longer know that the thread was in a critical section. */
void rseq_abort_section(struct task *task);

/* The caller frees them. */
struct rseq_ids *rseq_read_ids(const struct process *process, const struct process_image *image);
void rseq_keep_ids(const struct process *process, const struct process_image *image,
                   const struct rseq_ids *ids);
