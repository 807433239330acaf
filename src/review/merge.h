/* The three-way decision for one entry. A change goes from the base to "theirs", and "ours" is the
 * entry that it would replace: the host's in a commit, and the sandbox's in a sync. */
#pragma once

#include "review/session.h"

/* What to do where both sides changed the same lines, or the same entry in other ways. */
enum resolution { RESOLVE_NOTHING, RESOLVE_MARKERS, RESOLVE_OURS, RESOLVE_THEIRS };

enum verdict {
    VERDICT_NOTHING, /* ours has it, or stays */
    VERDICT_TOUCH,   /* ours has it but for its time */
    VERDICT_TAKE,
    VERDICT_MERGED,
    VERDICT_MARKED, /* merged, with conflict markers */
    VERDICT_CONFLICT,
};

struct merger {
    const struct session *session;
    enum resolution resolution;
    bool is_sync;
};

/* Returns a verdict or an error. `result` is what ours should become, if it is to change. */
int merge_entry(const struct merger *merger, const struct change *change, const struct node *ours,
                struct node **result);
/* Whether a change is of more than the time. Returns 1, 0 or an error. */
int change_matters(const struct change *change);
/* Reads the value of --conflicts, which may be NULL. */
int resolution_parse(const char *text, bool is_sync, enum resolution *resolution);
