/* Saves frozen, surveyed processes. */
#pragma once

#include "proc/memory/holder.h"

/* `image->fds` is the survey's table. A failure leaves the processes able to go on, and loses no
 * record of written pages. With `holders`, the image may lack memory until they are drained. */
int processes_capture(struct processes *processes, const stream_list *streams,
                      const struct image *earlier, struct image *image, holder_list *holders);
