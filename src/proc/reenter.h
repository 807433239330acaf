/* After directories were made anew, frozen processes that stood in the old ones or had them open
 * are moved to the new. */
#pragma once

#include "proc/fd/table.h"

/* `fds` is a survey from before. */
void processes_reenter(struct processes *processes, const struct fd_table *fds, const char *top);
