/* The host's present version of a snapshot, as a tree over that snapshot, for a sync. Nothing
 * watches the host, so all of its entries are examined. A file is read only if its attributes do
 * not prove that it is as it was copied. */
#pragma once

#include "fs/compare/selection.h"

/* Brings the tree of one volume, which is that of the last common version, up to the host's. It
 * leaves as they are what is hidden, what the selection ignores, and git's objects. */
int host_tree_update(const struct volume_set *volumes, int root, const struct selection *selection,
                     size_t volume, struct node **tree);
