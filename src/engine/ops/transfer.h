/* Copies files between the host and a sandbox, as cp -a would. The copy is of one moment.
 *
 * A small one is made while the sandbox is paused. For a large one that goes out, the pause lasts
 * only while the unsaved part of it is captured, and the copy is made from that state. */
#pragma once

#include "engine/sandbox.h"

/* One side's directory, and a name in it. */
struct transfer_end {
    struct blob_dir *dir;
    char *name;
};

struct transfer {
    struct transfer_end source, target;
    /* What is still to be copied: a path within a saved tree. */
    struct blob_dir *base;
    struct node *tree;
    char *path;
};

/* Returns 1 if the copy is left for transfer_finish, which needs the target's directory and the
 * store's blob directories, but not the sandbox. */
int transfer_begin(struct transfer *transfer, struct sandbox *sandbox, int host_root,
                   const char *host_path, const char *path, bool inward);
int transfer_finish(const struct transfer *transfer);
void transfer_release(struct transfer *transfer);
