/* What others can do to a process that does not run, and whether they have.
 *
 * They can signal it, change its limits and priorities, rename its files, fill its pipes and call
 * its listeners; each of these gets a look. Its connections lie within its group, and no process
 * outside has its descriptions, so those need none. Anyone can write through /proc to its memory
 * that has no name, which leaves no mark. So that is trusted only if nobody has run. */
#pragma once

#include "proc/image.h"

/* Whether it has only the kinds of state that the looks below cover. */
bool untouched_can_tell(const struct image *image, const struct process_image *saved,
                        const struct rest *rest);
bool untouched_only_if_alone(const struct image *image, const struct process_image *saved);

bool untouched_by_signals(const struct process *process);
bool untouched_process(struct process *process, const struct process_image *saved);
/* Looks at the descriptions that it is the holder of, and adds their pipes' inodes to `pipes`. */
bool untouched_descriptors(const struct processes *processes, const struct process *process,
                           const struct image *image, const struct process_image *saved,
                           struct index *pipes);
