/* The tree copier: turns a directory that shows one tree into one that shows another. It rewinds a
 * live mount, takes the snapshot of a workspace, writes layers and serves cp. It follows no
 * symlink. */
#pragma once

#include "base/error.h"
#include "base/progress.h"
#include "fs/tree/walk.h"

/* What the workers of one copy share. */
struct copy_workers {
    _Atomic uint64_t files;
    _Atomic bool linked;
    _Atomic int result;
    char error[ERROR_MAX];
};

/* Takes part in a copy of the base itself. */
struct copy_witness {
    /* Each worker calls this for a file that it has opened and is about to read. */
    void (*before_read)(struct copy_witness *witness, int fd, const struct pair *pair);
    /* The first worker calls this once, before it joins the others. */
    void (*meanwhile)(struct copy_witness *witness);
};

struct copy {
    struct walk walk;
    int destination;
    /* If set, the destination is empty and becomes an overlay layer for above the first tree, with
     * xattrs of this prefix. */
    const char *layer_prefix;
    bool keep_dirs; /* fail rather than put something else in a directory's place */
    struct progress *progress;
    struct copy_witness *witness;
    /* For one of several workers. Each walks all directories, and fills those that it is first to
     * make. */
    struct copy_workers *workers;
    bool is_helper;
    int groups; /* a directory with a link for each link group */
    /* Results. */
    bool replaced; /* some name now leads to another inode, or to none */
    bool linked;   /* it made a hard link */
    uint64_t bytes;
    void *links;
};

/* A NULL tree is the base itself. */
int copy_tree(struct copy *copy, const struct node *from, const struct node *to);
int copy_into_empty(struct copy *copy, const struct node *to);
