/* The three-way merge of git's index, entry by entry. Their entry is taken only where ours is as
 * in the base, or where HEAD moves and nothing is staged on our side. So what the user has
 * staged is not lost. */
#pragma once

#include "review/git.h"

/* An entry's value is "MODE OID", or "" if there is none. */
struct index_edit {
    char *path, *old, *new;
    bool skips_worktree;
};
typedef VEC(struct index_edit) edit_list;

/* Takes each of their entries where ours is as in the base. If our HEAD is about to move from the
 * commit `leaving`, which may be "", it also takes those where we have staged nothing. */
int staging_plan(const struct git *base, const struct git *theirs, const struct git *ours,
                 const char *leaving, edit_list *edits);
/* Makes the edits whose entry still has the old value, and whose object is there. */
int staging_apply(const struct git *checkout, const edit_list *edits);
void edits_add(edit_list *edits, const char *path, const char *old, const char *new);
void edits_free(edit_list *edits);
/* The object that a value names, or NULL if that is none or a submodule's. */
const char *edit_object(const char *value);
