/* The root volume of a new sandbox: private /dev, /run and /tmp, and every mount point. */
#pragma once

#include "fs/volume/volume_set.h"

int skeleton_build(const struct volume_set *volumes, const struct origin *origin,
                   struct node **tree);
/* Gives a root that was built on another host the top-level entries that only this one has. */
int skeleton_complete(const struct volume_set *volumes, const struct node *tree);
