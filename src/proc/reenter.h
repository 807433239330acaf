/* Points frozen processes at files and directories that were made anew under the same path. */
#pragma once

#include "proc/fd/table.h"

/* For those that stood in a directory below `top`, or had one open. `fds` is a survey from before,
 * or NULL to leave descriptors alone.
 */
void processes_reenter(struct processes *processes, const struct fd_table *fds, const char *top);
/* Maps anew each shared, read-only file for which `renew` says so when it first meets the path. */
void processes_remap_shared(struct processes *processes, const struct fd_table *fds,
                            bool (*renew)(void *context, const char *path), void *context);
