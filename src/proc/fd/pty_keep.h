/* Lets a rewind keep the terminals, and so the processes that have them. A terminal cannot be given
 * to a process that runs, and only its own session can choose its foreground group. So those must
 * be as saved. Its modes, its size and its text are put back. */
#pragma once

#include "proc/fd/pty.h"
#include "proc/image.h"

/* `fds` are those of the live processes. Returns 1 if `terminals` now has the image's, for
 * terminals_open; 0 if no process that needs them lives; and fails if they cannot be kept. Close it
 * in any case. */
int terminals_find_live(const struct processes *processes, const struct fd_table *fds,
                        const stream_list *streams, const struct image *image,
                        struct terminals *terminals);
