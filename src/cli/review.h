/* The parts of status, diff and commit that `run`, `try` and `rm` use too. */
#pragma once

#include "cli/summary.h"
#include "review/patch.h"

/* Through a pager on a terminal. */
int show_patch(const struct session *session, enum patch_form form);
/* Fails if a patch has to leave a file out. */
int check_patch_is_whole(const struct session *session);
/* Commits all. Prints what it did, or with `json` gives that there. Fails on a conflict. */
int commit_and_report(deltabox *sandbox, json_t **json);
/* Says so on stderr if a sandbox that is about to be removed has work that was not committed. */
void tell_of_work(const char *name);
