/* The kernel tells a thread its CPU in its rseq area, and only when that changes. So what it last
 * wrote there has to outlast a rewind of the memory. */
#pragma once

#include "proc/image.h"
#include "proc/process.h"

/* The caller frees them. */
struct rseq_ids *rseq_read_ids(const struct process *process, const struct process_image *image);
void rseq_keep_ids(const struct process *process, const struct process_image *image,
                   const struct rseq_ids *ids);
