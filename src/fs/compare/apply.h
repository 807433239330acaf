/* Writes planned changes into a directory tree that someone may be using: the host's for a commit,
 * and a sandbox's for a sync.
 *
 * Every new version is first made as a draft beside its place, and a new directory with all that
 * is in it. Only then is each put in place, by one rename. So it can be killed at any point. */
#pragma once

#include "fs/compare/changes.h"

#define DRAFT_PREFIX ".deltabox-commit"

struct application {
    int root;
    /* From the present version of each entry to the one that it should have. */
    const change_list *actions;
    bool is_durable; /* drafts reach the disk before their renames, and those before the return */
    char *reached;   /* if set, gets a 1 for each action just before it takes effect */
    /* For each action, NULL or why it failed. A failure does not stop the others. */
    string_list failures;
};

/* Returns how many actions failed. */
int apply_actions(struct application *application);
/* Whether it makes a read-only directory writable, or removes it. */
bool action_unlocks(const struct change *action);
bool is_draft(const char *name);
/* Makes a few files durable one by one, and many by their filesystem, which waits for others too.
 */
int sync_all(int root, const string_list *paths);
