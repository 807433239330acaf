/* Rootless, overlayfs renames only directories that are wholly in the upper layer, and gives a new
 * link to a file with a lower origin an inode of its own. */
#pragma once

#include "fs/mount/files.h"

/* Whether the entry at a path inside, which `fd` is open on, may have a lower part. */
bool copy_up_is_needed(const struct files *files, const char *path, int fd);
/* Makes a directory, and those below, anew with the same files in them, and a file forget its
 * origin. On failure all stays where it was.
 */
int copy_up_entry(const struct files *files, const char *path);
