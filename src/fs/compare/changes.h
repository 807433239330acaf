/* A list of changed entries, with both versions of each, that can be written to a directory. It
 * carries changes between a keeper and its client, and records a commit for its undoing. */
#pragma once

#include "fs/tree/node.h"

enum change_kind {
    CHANGE_FILE,    /* of the working tree: any entry, directories too */
    CHANGE_SETTING, /* in a git directory, and not git's data: its configuration or hooks */
    /* The versions of the rest have a type and no content. */
    CHANGE_REPOSITORY, /* a git directory; see git_mirror.h */
    CHANGE_GIT_DATA,   /* in one: refs, logs and the index */
    /* Nothing below these is listed. */
    CHANGE_IGNORED,
    CHANGE_UNCHOSEN,
    CHANGE_TOO_LONG,  /* its path is */
    CHANGE_TOO_LARGE, /* to be copied: for a status, or for the room in the store */
    CHANGE_OUTSIDE,   /* the workspace */
    CHANGE_KINDS,
};

struct change {
    char *path;             /* absolute */
    struct node *old, *new; /* either may be absent */
    size_t parent;          /* the change of its directory, or NO_PARENT */
    enum change_kind kind;
    bool is_checkout; /* a directory with a .git */
};
#define NO_PARENT SIZE_MAX

/* A directory comes before what is in it. */
typedef VEC(struct change) change_list;

static inline bool change_has_content(const struct change *change)
{
    return change->kind <= CHANGE_SETTING;
}

void changes_free(change_list *changes);
void changes_drop_last(change_list *changes);
/* Returns the new change, which is a CHANGE_FILE. */
struct change *changes_add(change_list *changes, const char *path, const struct node *old,
                           const struct node *new, size_t parent);
/* An outline is a list without the versions, as bytes. They can be looked up by their paths. */
void changes_write_outline(const change_list *changes, buffer *outline);
void changes_read_outline(change_list *changes, const buffer *outline);
/* The `from` tree of the changes that begin at `root`, with the accepted ones made to it. It needs
 * the version that is chosen of each, and both if that is a directory. */
struct node *changes_accept(const change_list *changes, size_t root, const char *accepted);
