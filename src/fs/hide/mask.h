/* Hides paths of the host. In a volume a path is absent from the base: a layer of whiteouts lies on
 * the host's directory, and no walk reads it. A mount over it would not do, since a directory above
 * it could be renamed, and saved with all that is in it. What is read-only is covered by a mount.
 */
#pragma once

#include "fs/volume/volume_set.h"

/* Makes a blob directory, which shows the directory at `path`, leave out the volume set's hidden
 * paths. */
void mask_blob_dir(const struct volume_set *volumes, const char *path, struct blob_dir *blob_dir);
/* Once the volume set has all its volumes. */
int mask_volumes(struct volume_set *volumes);
/* Brings home's front up to date. Returns whether it changed, and mounts have to look again. */
bool mask_refresh(struct volume_set *volumes);
/* Appends the topmost hidden paths that the host has now. */
void mask_list(const struct volume_set *volumes, string_list *paths);
