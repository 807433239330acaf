/* A review as JSON, which is what the command, the libraries and the tools all hand out. */
#pragma once

#include "review/review.h"

/* Each list has up to `most` rows, and "more" counts the rest of those that had more. */
int status_json(const struct review *review, size_t most, json_t **json);
/* For a commit, an undo or a sync. */
json_t *commit_json(const struct review *review, size_t most);
/* Rows of status and path, for the changes that a patch has. */
int changes_json(const struct session *session, json_t **list);

/* A directory that only stands for what is listed in it is not counted or shown. */
bool outcome_is_shown(const struct file_plan *plan, const struct outcome *outcome);
/* What would be lost with the sandbox, such as "2 changed files and 1 branch", or NULL. */
char *describe_work(const struct review *review);
/* Fails, with the next step, if the review has conflicts or failures. `again` is the command. */
int review_verdict(const struct review *review, const char *again);
