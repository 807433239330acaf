/* Makes a workspace's snapshot out of a kept base. One that still equals the workspace is shared,
 * whoever else uses it. One that nobody uses is brought up to date, by the copier's rewind with the
 * host's directory as the base. If there is neither, a new one is copied. */
#pragma once

#include "fs/copy/copy.h"
#include "fs/volume/volume_set.h"

/* `copy` has the host's directory, and gets `linked`. Returns 1 if the next volume's snapshot is
 * then in its place, and 0 if this workspace is not one to keep. `times` may get a tree of the
 * directories whose times have moved on since. */
int reuse_kept_base(const struct volume_set *volumes, const char *path, struct copy *copy,
                    struct node **times);
