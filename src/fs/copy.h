/* The tree copier: turns a directory that shows one tree into one that shows another. It rewinds a
 * live mount, takes the snapshot of a workspace, and writes layers. It follows no symlink. */
#pragma once

#include "fs/node.h"

struct copy {
    int destination;
    int base;                 /* what a name without a node stands for; -1 for nothing */
    const char *layer_prefix; /* set to write an overlay layer, with xattrs of this prefix */
    const struct stat *skip;  /* a directory of the base to leave out */
    bool replaced;            /* result: some name now leads to another inode, or to none */
    void *links;
};

/* A NULL tree is the base itself. */
int copy_tree(struct copy *copy, const struct node *from, const struct node *to);
int copy_into_empty(struct copy *copy, const struct node *to);
