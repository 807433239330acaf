/* Finds where an earlier copy of a host's directory differs from it now, and mends that. An entry
 * whose stamp is known is as it was copied, and any other is compared with its copy. */
#pragma once

#include "fs/copy/copy.h"
#include "fs/volume/stamps.h"

/* A directory with new stamps below it. */
struct stamped_dir {
    char *path;
    uint64_t stamp;    /* its own, or 0 if that is not settled */
    size_t first, end; /* of all below it */
};

struct drift {
    /* The copy, as a tree over the host's directory. NULL if the two are equal. */
    struct node *tree;
    uint64_t changed_cost, cost; /* of what differs and of all, as in walk.h */
    uint64_t bytes;
    stamp_list stamps; /* true of the copy once it is up to date; 0 for one that was dropped */
    size_t new_stamps;
    VEC(struct stamped_dir) dirs;
};

/* `source` gives the host's directory, and what to leave out of it. */
int drift_find(struct drift *drift, const struct walk *source, struct blob_dir *copy,
               const stamp_list *known);
/* If the two differ only in the times of directories, as after a `git status`: the host's directory
 * as a tree over the copy. Else NULL. */
struct node *drift_as_times(const struct drift *drift, struct blob_dir *source);
/* Brings the copy up to date. It is the destination, and the host's directory the walk's base. */
int drift_update(struct drift *drift, struct copy *copy);
/* Fills an empty destination as parallel_copy does, and takes the stamps meanwhile. */
int drift_copy_anew(struct drift *drift, struct copy *copy, int scratch);
void drift_free(struct drift *drift);
