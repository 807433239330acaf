/* A volume is mounted on a directory that the host had when the sandbox was made, and may since
 * have renamed, removed or replaced. */
#pragma once

/* Makes a directory at this path below `root` if there is none, without a change to the host. */
int mount_point_ensure(int root, const char *path);
