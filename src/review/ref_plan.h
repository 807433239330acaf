/* Decides what becomes of each ref and checkout of a repository. */
#pragma once

#include "review/plan.h"
#include "review/repository.h"

/* For each repository among the session's changes. One that cannot be read is noted in `files`.
 * Without `with_index`, the checkouts get no edits. */
int repositories_plan(const struct session *session, bool is_sync, bool with_index,
                      struct file_plan *files, repository_list *repositories);
/* Counts the commits that the steps bring, and finds their subjects. */
int steps_describe(struct repository *repository);
