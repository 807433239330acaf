/* A workspace below home shares home's mount, so that a link or a rename between the two works as
 * on the host, and a package manager finds its store on the same device.
 *
 * Such a volume is nested. Its snapshot is a layer of home's overlay, and its changes are part of
 * home's tree. Its own tree in a state is a view of that part, for review, and has no layers. */
#pragma once

#include "fs/volume/volume_set.h"

/* Makes the directories that lead to a nested snapshot in its layer, like the host's, and opens
 * the last. A snapshot that is not nested is its layer. */
int nest_make_dirs(const struct volume_set *volumes, int layer, const char *path);
/* Opens the same in a layer that has them. */
int nest_open_snapshot(const struct volume_set *volumes, int layer, const char *path);
/* Of the names and attributes that those directories would get, but not of their times. */
uint64_t nest_hash_dirs(const struct volume_set *volumes, const char *path);
/* Makes a state's tree of home have the snapshot's, and the directories that lead to it. */
int nest_add(const struct volume_set *volumes, size_t volume, int layer, struct file_state *state);
/* Takes the nested trees from home's. */
void nest_take_trees(const struct volume_set *volumes, struct file_state *state);
/* The reverse, for a state whose nested trees a commit has moved on. */
int nest_put_trees(const struct volume_set *volumes, struct file_state *state);
