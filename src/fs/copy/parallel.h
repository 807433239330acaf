/* Makes a large copy with a process for each core, up to eight. There is no queue of work. Each
 * process walks all directories and fills those that it is first to make, which mkdir decides
 * for exactly one of them. */
#pragma once

#include "fs/copy/copy.h"

enum { WORKERS_MAX = 8 };

int workers_wanted(void);
/* Like copy_into_empty, and sets the total of its progress. For a large copy it makes a blob
 * directory in `scratch`, which is on the destination's filesystem. */
int parallel_copy(struct copy *copy, const struct node *to, int scratch);
