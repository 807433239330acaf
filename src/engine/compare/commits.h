/* What a keeper knows of commits and syncs: the base, which is the last version that the sandbox
 * and the host had in common.
 *
 * A commit moves the base for good. A sync moves it only for the states that have the host's edits,
 * or else a rollback past the sync would look like taking them back. So each sync starts a base of
 * its own, and leaves its name in the sandbox's files, where rollback, fork and a crash treat it
 * like the edits themselves. A state without such a mark has the first base. */
#pragma once

#include "base/home.h"
#include "fs/compare/changes.h"
#include "fs/volume/volume_set.h"

/* A symlink whose target is the id of the checkpoint that was taken before the sync. */
#define SYNC_MARK "/run/deltabox-sync"

/* Its name is "sync:ID" for the base of a sync. Else it is what a base was before a commit, and is
 * named for the commit's record, with ":ID" if that base is a sync's. */
struct past_base {
    char commit[2 * ID_LENGTH];
    struct file_state base;
};

struct commits {
    struct file_state base; /* the snapshot, with all that has been committed since */
    VEC(struct past_base) past;
    /* The outline of the changes last handed out for a commit or a sync, the states that they lead
     * from and to, and the sandbox's own at that time. */
    change_list offered;
    struct file_state offered_from, offered_state, seen;
    /* A workspace's tree with the content of `retimed_from`, and the nodes of files that were only
     * touched since. So those are compared once, and not at every review. */
    struct node *retimed, *retimed_from;
};

/* The id in a state's mark if there is such a sync, else "". */
const char *commits_sync_of(const struct commits *commits, const struct file_state *state);
/* The base of that sync, which is valid until `past` changes. */
struct file_state *commits_base(const struct commits *commits, const char *sync);
/* Returns the copy of `base` that it keeps. */
struct file_state *commits_remember(struct commits *commits, const char *name, const char *sync,
                                    const struct file_state *base);
void commits_drop_past(struct commits *commits, size_t index);
/* The sync whose base this is, or NULL for a commit's. */
const char *past_base_sync(const struct past_base *past);

/* Moves a base on by the offered changes whose byte in `accepted` is set. */
int commits_accept(const struct commits *commits, const struct volume_set *volumes,
                   const buffer *accepted, struct file_state *base);
/* Drops the offer and what is kept for speed. */
void commits_drop_offer(struct commits *commits);
/* Keeps the bases, and drops the rest. */
struct commits commits_for_fork(struct commits *parent);
