/* Finds where an earlier copy of a host's directory differs from it now, mostly by stat alone.
 *
 * A stamp is a hash of an entry's path and status, with its inode and ctime. It is taken before the
 * entry is read, and only if each later change is sure to alter it. An entry whose stamp is known
 * is therefore as it was copied, and any other is compared with its copy. An entry gets none if
 *
 * - its ctime is of the clock's present tick, so that another change could have the same;
 * - somebody has it open for writing: a write sets the times before it moves its data, and a store
 *   into a mapped page that is dirty already sets none. The kernel refuses a read lease just then;
 * - it lies on another filesystem than the top. */
#pragma once

#include "base/index.h"
#include "fs/tree/walk.h"

typedef VEC(uint64_t) stamp_list;

struct stamped_dir {
    char *path;
    uint64_t status;
    size_t first, end; /* the stamps of all below it */
};

struct drift {
    /* The copy, as a tree over the host's directory. NULL if the two are equal. */
    struct node *tree;
    uint64_t changed_cost, cost; /* of what differs and of all, as in walk.h */
    uint64_t names, bytes;
    bool has_new_stamps;
    stamp_list stamps; /* true of a copy once it has been brought up to date */
    VEC(struct stamped_dir) dirs;
};

/* Whether the filesystem moves ctime at each change, and whether we may ask for leases there. */
bool stamps_work_in(int dir);
/* `source` gives the host's directory and what to leave out of it. `copy` may be NULL. */
int drift_find(struct drift *drift, const struct walk *source, struct blob_dir *copy,
               const stamp_list *known);
/* For after the copier, which goes by paths: drops the stamps below each directory that may have
 * been moved meanwhile. */
void drift_confirm(struct drift *drift, int source);
void drift_free(struct drift *drift);
