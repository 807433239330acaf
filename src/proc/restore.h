/* Makes the frozen processes that pruning has left those of a checkpoint. They are rewound, and the
 * missing ones rebuilt from the template. After a failure they are in no usable state. */
#pragma once

#include "proc/fd/pty.h"
#include "proc/rebuild/template.h"

/* `fds` is the survey of what is left. The template is built if it is needed and missing.
 * `terminals` has those that are kept, and gets the others. */
int processes_restore(struct processes *processes, const struct fd_table *fds,
                      const stream_list *streams, const struct image *image,
                      struct template *template, struct terminals *terminals);
