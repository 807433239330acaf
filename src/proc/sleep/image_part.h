#pragma once

#include "proc/image.h"

/* Adds the `chosen` processes of `from`, with their descriptors. They are whole groups that pass
 * untouched_can_tell, and have no pid that `to` has. */
void image_add_part(struct image *to, const struct image *from, const bool *chosen);
