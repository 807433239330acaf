/* A keeper's part in status, diff, commit and sync. */
#pragma once

#include "engine/sandbox.h"
#include "fs/compare/selection.h"

/* Git holds both versions in memory, and applies no patch past 1 GiB. */
enum { PATCH_FILE_MAX = 256 << 20 };

enum purpose {
    FOR_DIFF,   /* files alone, between any two states */
    FOR_STATUS, /* also repositories, and what changed outside */
    FOR_COMMIT, /* also times; the changes are kept as the offer */
    FOR_BRANCH, /* files since the snapshot, and the mirrors "git-branch" of one repository */
    FOR_SYNC,   /* the host's changes, kept as the offer; the mirrors are still the sandbox's */
    PURPOSES,
};

struct comparison {
    enum purpose purpose;
    const char *from, *to; /* each a checkpoint, "base" or "now" */
    struct selection selection;
    const char *repository; /* for a branch */
    int host_root;          /* for a sync */
};

/* The states that a comparison is of. Nothing that the sandbox does later changes them. */
struct compared {
    enum purpose purpose;
    struct file_state from, to;
    struct file_state own; /* the sandbox's, which is `to` but for a sync */
    struct node *retimed;  /* stands in for the workspace's tree in `from`; see commits.h */
};

/* A comparison has three steps. The first finds the states. */
int compare_begin(struct sandbox *sandbox, struct comparison *comparison, struct compared *states);
bool compare_is_long(const struct volume_set *volumes, const struct compared *states);
/* The second writes a list of changes, and the mirrors of repositories, into `dir`. It changes
 * nothing in memory, so a child can do it. */
int compare_write(const struct volume_set *volumes, const struct comparison *comparison,
                  const struct compared *states, int dir, buffer *findings);
/* The third keeps what the second has found. */
int compare_end(struct sandbox *sandbox, const struct compared *states, const buffer *findings);
void compared_release(struct compared *states);

/* `record` names the commit for an undo, and is "" if it wrote nothing. */
int sandbox_accept_commit(struct sandbox *sandbox, const char *record, const buffer *accepted);
int sandbox_undo_commit(struct sandbox *sandbox, const char *record);
/* Applies the list of changes in `dir`/actions, and starts a base with the accepted changes and
 * those in `dir`/learned. `before` is the present. */
int sandbox_accept_sync(struct sandbox *sandbox, const struct checkpoint *before, int dir,
                        const buffer *accepted);
int sandbox_check_offer(const struct sandbox *sandbox, const buffer *accepted);
/* Drops the bases of the commits that are too old to be undone, and the offer. */
void sandbox_prune_bases(struct sandbox *sandbox);
/* Drops the bases of the syncs that no state has any more. */
void sandbox_prune_syncs(struct sandbox *sandbox);
