/* Estimates, in the time of a small change, whether a change is large. Costs are those of walk.h.
 */
#pragma once

#include "fs/mount/files.h"

/* Below this, copying a change is quicker than a new mount. */
enum { LARGE_CHANGE = 200 };

/* Whether the unsaved changes are better kept as a layer than copied. */
bool files_worth_sealing(struct files *files);
bool files_rewind_exceeds(struct files *files, const struct file_state *state, uint64_t limit);
