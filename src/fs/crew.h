/* Makes a large copy on all cores. */
#pragma once

#include "fs/copy.h"

/* Like copy_into_empty. It makes a stash in `scratch`, which is on the destination's filesystem. */
int crew_copy(struct copy *copy, const struct node *to, int scratch);
