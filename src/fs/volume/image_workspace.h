/* A workspace that is a directory of the sandbox's image.
 *
 * A snapshot is one plain directory, and the image's is spread over layers. So it is copied out
 * once, into a blob directory among the layers that is named for them and for the path. Volume sets
 * link to that copy and hold it as they hold a layer. The top layer holds it too, so it lasts as
 * long as the image, and every create but the first copies nothing. */
#pragma once

#include <limits.h>

#include "fs/volume/volume_set.h"

/* Where the view's `image_workspace` leads in the image. The volume set has just been begun. */
int image_workspace_resolve(const struct volume_set *volumes, char path[PATH_MAX]);
/* Makes the copy the snapshot of the next volume. Returns whether it has hard links. */
int image_workspace_link(const struct volume_set *volumes, const char *path);
