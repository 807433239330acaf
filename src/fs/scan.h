/* Folds the watcher's marks into a volume's tree. Entries are read through the overlay, so the
 * tree says what a program sees, whatever the upper directory holds. */
#pragma once

#include "fs/node.h"
#include "fs/watch.h"

struct scan {
    int mount;
    int base;                 /* -1 for an empty one */
    const struct node *floor; /* the tree that the mount's lower directories show */
    bool read_content;        /* false is enough for a tree that is about to be undone */
};

int scan_volume(const struct scan *scan, const struct spot *spot, struct node **tree);
