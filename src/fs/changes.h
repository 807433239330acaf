/* A list of changed entries, with both versions of each, that can be written to a directory. It
 * carries changes from a keeper to diff and commit, and records a commit for its undoing. */
#pragma once

#include "fs/node.h"

struct change {
    char *path;             /* absolute */
    struct node *old, *new; /* either may be absent */
    size_t parent;          /* the change of its directory, or NO_PARENT */
};
#define NO_PARENT SIZE_MAX

/* A directory comes before what is in it. */
typedef VEC(struct change) change_list;

void changes_free(change_list *changes);
void changes_add(change_list *changes, const char *path, const struct node *old,
                 const struct node *new, size_t parent);
/* Appends what differs between two trees of the volume at `prefix`. */
int changes_collect(change_list *changes, struct stash *base, const char *prefix,
                    const struct node *from, const struct node *to, bool with_git);
/* The `from` tree of the changes that begin at `root`, with the accepted ones made to it. */
struct node *changes_accept(const change_list *changes, size_t root, const char *accepted);

int changes_write(const change_list *changes, int dir);
int changes_read(change_list *changes, struct stash *stash);
