/* Makes a large copy on all cores. */
#pragma once

#include "fs/copy/copy.h"

/* Like copy_into_empty. It makes a blob directory in `scratch`, which is on the destination's
 * filesystem. */
int parallel_copy(struct copy *copy, const struct node *to, int scratch);
