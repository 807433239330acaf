/* Reads a volume's base as its mounts show it: what a name without a node stands for. */
#pragma once

#include "fs/tree/node.h"

/* Home's base is put together from the host's directory and two other things. */
struct base_parts {
    /* It lies over the host's directory. An opaque directory in it shows only its own children. */
    struct node *front;
    /* The snapshots that share home's mount, by their paths within home. */
    struct {
        const char *path;
        struct blob_dir *blob_dir;
    } nested[2];
    size_t nested_count;
};

/* Returns the blob directory that has a path, and makes the path one within that. If there is none,
 * or `*front` is set, the host's entry does not count: it is absent, or that node. */
struct blob_dir *base_locate(struct blob_dir *base, const char **path, const struct node **front);
/* Gives an absent node for what is not there. */
int base_entry(struct blob_dir *base, const char *path, struct node **ret);
bool base_has(struct blob_dir *base, const char *path);
