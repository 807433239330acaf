/* Hides paths of the host. In a volume a path is absent from the base: a layer of whiteouts lies on
 * the host's directory, and no walk reads it. A mount over it would not do, since a directory above
 * it could be renamed, and saved with all that is in it. What is read-only is covered by a mount.
 */
#pragma once

#include "fs/family.h"

/* Makes a stash, which shows the directory at `path`, leave out the family's hidden paths. */
void mask_stash(const struct family *family, const char *path, struct stash *stash);
/* Once the family has all its volumes. */
int mask_family(struct family *family);
/* Appends the topmost hidden paths that the host has now. */
void mask_list(const struct family *family, string_list *paths);
