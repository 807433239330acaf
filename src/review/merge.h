/* The three-way decision for one entry: the base and the sandbox's version, against the host's. */
#pragma once

#include "review/session.h"

enum verdict {
    VERDICT_NOTHING, /* the host has it, or has a better one */
    VERDICT_TOUCH,   /* the host has it but for its time */
    VERDICT_TAKE,
    VERDICT_MERGED,
    VERDICT_CONFLICT,
};

/* Returns a verdict or an error. `result` is what the host should have, if it is to change. */
int merge_entry(const struct session *session, const struct change *change, const struct node *ours,
                bool in_git, struct node **result);
/* Whether the sandbox changed more than the time. Returns 1, 0 or an error. */
int change_matters(const struct change *change);
