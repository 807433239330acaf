/* Finds where an earlier copy of a host's directory differs from it now, mostly by stat alone.
 *
 * A stamp is a hash of an entry's path and status, with its inode and ctime. An entry gets one only
 * if each change after its copy was begun is sure to alter it. One whose stamp is known is
 * therefore as it was copied, and any other is compared with its copy. An entry gets none if
 *
 * - its ctime is not older than the clock's tick in which we began, so that another change could
 *   have the same;
 * - somebody has it open for writing just before it is read: a write sets the times before it moves
 *   its data, and a store into a mapped page that is dirty already sets none. The kernel refuses a
 *   read lease in exactly that case;
 * - it lies on another filesystem than the top. */
#pragma once

#include "fs/copy/copy.h"

typedef VEC(uint64_t) stamp_list;

struct stamped_dir {
    char *path;
    uint64_t status;   /* its hash; 0 if that may not tell of a change */
    size_t first, end; /* the stamps of all below it */
};

struct drift {
    /* The copy, as a tree over the host's directory. NULL if the two are equal. */
    struct node *tree;
    uint64_t changed_cost, cost; /* of what differs and of all, as in walk.h */
    uint64_t bytes;
    bool has_new_stamps;
    stamp_list stamps; /* true of the copy once it is up to date; 0 for one that was dropped */
    VEC(struct stamped_dir) dirs;
};

/* Whether the filesystem moves ctime at each change, and whether we may ask for leases there. */
bool stamps_work_in(int dir);
/* `source` gives the host's directory and what to leave out of it. */
int drift_find(struct drift *drift, const struct walk *source, struct blob_dir *copy,
               const stamp_list *known);
/* Brings the copy up to date. It is the destination, and the host's directory the walk's base. */
int drift_update(struct drift *drift, struct copy *copy);
/* Fills an empty destination as parallel_copy does, and takes the stamps meanwhile. */
int drift_copy_anew(struct drift *drift, struct copy *copy, int scratch);
void drift_free(struct drift *drift);
