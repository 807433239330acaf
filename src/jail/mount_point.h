/* A volume is mounted on a directory that the host had when the sandbox was made, and may since
 * have renamed, removed or replaced. */
#pragma once

#include "jail/jail.h"

/* Makes a directory at this path below `root` if there is none, without a change to the host. */
int mount_point_ensure(int root, const char *path);
/* A mount on a directory of the host goes with it when the host renames that. This brings the one
 * with this device back to its path in a running jail, and lets any other case be. */
int mount_point_follow(const struct jail *jail, dev_t device, const char *path);
