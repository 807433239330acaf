/* Rootless, overlayfs renames only directories that are wholly in the upper layer. */
#pragma once

#include "fs/files.h"

/* Whether the directory at a path inside, which `dir` is open on, may have a lower part. */
bool lift_is_needed(const struct files *files, const char *path, int dir);
/* Makes it, and those below, anew with the same files in them. On failure all stays where it was.
 */
int lift_dir(const struct files *files, const char *path);
