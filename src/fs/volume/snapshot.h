/* The private copy of a workspace, which becomes a base of the volume set. The host's own
 * directory would not do as a base, since the user goes on editing it, and a checkpoint must
 * always show the same files. */
#pragma once

#include "fs/volume/volume_set.h"

/* Of a path below the user's "/", and of a tree from an archive. Both add to the state that a new
 * sandbox starts from. */
int snapshot_take(struct volume_set *volumes, int root, const char *path, struct file_state *start);
int snapshot_add(struct volume_set *volumes, const char *path, const struct node *tree,
                 struct file_state *start);
