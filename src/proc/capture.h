/* Saves frozen processes, once they have been surveyed.
 *
 * Much of a process's state can be asked for only by the process itself, through remote calls.
 * All processes are started on theirs before any is awaited, so that they run side by side. Of
 * memory, only the pages written since the last capture are copied. */
#pragma once

#include "proc/memory/holder.h"

/* `image->fds` is the survey's table. A failure leaves the processes able to go on, and loses no
 * record of written pages. With `holders`, the image may lack memory until they are drained. */
int processes_capture(struct processes *processes, const stream_list *streams,
                      const struct image *earlier, struct image *image, holder_list *holders);
