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

/* Writes a list of changes, and the mirrors of repositories, into `dir`. */
int sandbox_compare(struct sandbox *sandbox, struct comparison *comparison, int dir);
/* `record` names the commit for an undo, and is "" if it wrote nothing. */
int sandbox_accept_commit(struct sandbox *sandbox, const char *record, const buffer *accepted);
int sandbox_undo_commit(struct sandbox *sandbox, const char *record);
/* Applies the list of changes in `dir`/actions, and starts a base with the accepted changes and
 * those in `dir`/learned. `before` is the present. */
int sandbox_accept_sync(struct sandbox *sandbox, const struct checkpoint *before, int dir,
                        const buffer *accepted);
int sandbox_check_offer(const struct sandbox *sandbox, const buffer *accepted);
/* Drops the bases that no state can have any more, and the offer. */
void sandbox_prune_bases(struct sandbox *sandbox);
