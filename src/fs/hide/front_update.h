/* Home's front has copies, so it must be told of what the host does to home later. */
#pragma once

#include "fs/volume/volume_set.h"

/* Whether a directory or a file that the front was planned from is no longer as it was. */
bool front_is_stale(const struct base *home);
/* Turns the layer in `dir` from an earlier front into the present one. Forks share the layer, so
 * another may have done so already. Returns whether anything differed. */
bool front_update(int dir, const struct base *earlier, const struct base *home);
