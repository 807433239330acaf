/* The private copy of a workspace, which becomes a base of the volume set. The host's own
 * directory would not do as a base, since the user goes on editing it, and a checkpoint must
 * always show the same files. */
#pragma once

#include "fs/volume/volume_set.h"

/* Of a path below the user's "/", and of a tree from an archive. Both add to the state that a new
 * sandbox starts from. The first may leave a tree in `times`, for snapshots_set_times. */
int snapshot_take(struct volume_set *volumes, int root, const char *path, struct file_state *start,
                  struct file_state *times);
int snapshot_add(struct volume_set *volumes, const char *path, const struct node *tree,
                 struct file_state *start);
/* Once all are taken. A shared snapshot cannot be changed, so the state gets the newer times. */
int snapshots_set_times(const struct volume_set *volumes, const struct file_state *times,
                        struct file_state *start);
/* Adds the view's `image_workspace`. */
int snapshot_take_from_image(struct volume_set *volumes, struct file_state *start);
