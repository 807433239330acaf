/* Makes the frozen processes of a sandbox those of a checkpoint. A group that has exactly its saved
 * tasks is rewound in place; any other is ended and rebuilt from the template. After a failure the
 * processes are in no usable state. */
#pragma once

#include "proc/template.h"

/* Ends the processes that cannot be rewound. The rest must be surveyed again if any ended.
 * `fds` is their survey, or NULL if this has been done before. */
int processes_cull(struct processes *processes, const struct fd_table *fds,
                   const struct image *image);
/* `fds` is the survey of what is left. The template is built if it is needed and missing. */
int processes_restore(struct processes *processes, const struct fd_table *fds,
                      const stream_list *streams, const struct image *image,
                      struct template *template);
