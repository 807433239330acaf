/* Decides all of a commit before anything is written. */
#pragma once

#include "review/session.h"

struct commit_plan {
    /* From the host's present version of each entry to the one it should have. */
    change_list actions;
    buffer accepted; /* for each of the session's changes, whether the base moves on by it */
    string_list written, merged, conflicts, withheld;
};

/* `chosen` are absolute paths; with none, everything is. For an undo nothing is guarded. */
int commit_plan(const struct session *session, const string_list *chosen, bool is_undo,
                struct commit_plan *plan);
void commit_plan_free(struct commit_plan *plan);

/* Whether it makes a read-only directory writable, or removes it. */
bool action_unlocks(const struct change *action);

/* The host's directory that holds a path, by way of no symlink. */
int host_parent(const char *path);

/* Makes the changes. Each entry goes from old to new in one step, so that it can be killed. */
int commit_apply(const change_list *actions);
#define COMMIT_DRAFT ".deltabox-commit"
