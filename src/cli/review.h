/* The parts of diff and commit that `run` and `try` use too. */
#pragma once

#include "review/commit.h"

/* Rows of status and path. */
int changes_json(const struct session *session, json_t **list);
/* Through a pager on a terminal. */
int show_patch(const struct session *session, bool stat);
/* Fails if a patch has to leave a file out. */
int check_patch_is_whole(const struct session *session);
/* Prints the paths, or with `json` gives them there. Fails on a conflict. */
int commit_and_report(const struct commit_request *request, json_t **json);
