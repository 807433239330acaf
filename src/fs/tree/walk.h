/* Walks the names at which two trees over one base differ. A subtree that both share is passed
 * over, so a walk takes the time of the difference. Where a tree has no node for a name, the
 * base's entry is read in its place. A visitor therefore always sees two versions, and need not
 * know where either came from. */
#pragma once

#include "fs/tree/node.h"

/* One name in both trees. Nodes are never NULL: the base's entry, or an absent node, stands in. */
struct pair {
    struct pair *parent;
    const char *path; /* "" for the root, then "/a/b" */
    const struct node *from, *to;
    bool from_hides_base, to_hides_base; /* for its children */
    int depth, base;
    bool only_dirs; /* the visitor wants no other of its children, which may then be left out */

    /* For the visitor. */
    int dir;
    bool touched;
};

struct walk {
    struct blob_dir *base;   /* NULL for an empty one */
    const struct stat *skip; /* a directory of the base to leave out */
    const char *only;        /* if set, all beside this path is left out */
    /* Descends by calling walk_children. */
    int (*visit)(struct walk *walk, struct pair *pair);
    /* If not 0, the walk gives -E2BIG once `cost` is past this. */
    uint64_t budget, cost;
};

/* Visits the root. A NULL tree is the base itself. */
int walk_trees(struct walk *walk, const struct node *from, const struct node *to);
int walk_children(struct walk *walk, struct pair *pair);
/* Whether it leaves such an entry of the base out. */
bool walk_skips(const struct walk *walk, const struct stat *status);

/* The cost of writing an entry, where a small file is 1. */
static inline uint64_t entry_cost(off_t size)
{
    return 1 + (uint64_t)size / 65536;
}

/* What turning one tree into the other would cost, or something past `limit`. */
uint64_t change_cost(struct blob_dir *base, const struct node *from, const struct node *to,
                     uint64_t limit);
/* How many names lie below a directory on disk, or something past `limit`. */
uint64_t dir_cost(int dir, uint64_t limit);
/* Reads an entry of a blob directory, with all below it. Files refer to the blob directory. */
int tree_load(struct blob_dir *blob_dir, const char *path, const char *name, struct node **ret);
/* The same for an entry of a tree, with what the base adds to it. All its nodes are new. */
int tree_extract(struct blob_dir *base, const struct node *tree, const char *path, const char *name,
                 struct node **ret);
