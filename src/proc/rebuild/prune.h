/* Decides which processes a rollback can rewind in place: the groups that still have their saved
 * tasks, and no other threads. Children that they have had since are ended. */
#pragma once

#include "proc/image.h"
#include "proc/process.h"

/* Ends the processes that cannot be rewound. The rest must be surveyed again if any ended.
 * `fds` is their survey, or NULL if this has been done before. */
int processes_prune(struct processes *processes, const struct fd_table *fds,
                    const stream_list *streams, const struct image *image);
