/* Saves frozen, surveyed processes. */
#pragma once

#include "proc/image.h"

/* `image->fds` is the survey's table. A failure leaves the processes able to go on, and loses no
 * record of written pages. */
int processes_capture(struct processes *processes, const stream_list *streams,
                      const struct image *earlier, struct image *image);
