/* Folds the watcher's marks into a volume's tree. Entries are read through the overlay, so the
 * tree says what a program sees, whatever the upper directory holds. */
#pragma once

#include "fs/track/watch.h"
#include "fs/tree/content.h"

struct scan {
    int mount, uppers;
    const char *volume;
    struct blob_dir *base;
    const struct node *lower; /* the tree that the mount's lower directories show */
    /* Without it content is not read, which is enough for a tree that is about to be undone. */
    struct blobs *blobs;
    /* If set, where the upper directory is about to move, to stay as it is. */
    struct blob_dir *sealed;
};

int scan_volume(const struct scan *scan, const struct watch_entry *watched, struct node **tree);
