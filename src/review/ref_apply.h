/* Carries out a repository's plan on our side. */
#pragma once

#include "review/repository.h"

/* Fails if a git of the host holds a lock that the plan needs. */
int repository_check_locks(const struct repository *repository);
/* Adds the objects that the plan needs, making the repository first if it is new. That changes
 * nothing which could need undoing. In a sync, `pack` gets the new pack's name, or NULL. */
int repository_receive(const struct repository *repository, const struct session *session,
                       char **pack);
/* Fills in `footings`, once the objects are there. */
int repository_find_footings(struct repository *repository);
/* Moves the refs, all or none, and then each HEAD and index. */
int repository_apply(const struct repository *repository, const char *why);
/* Gives what root has made in a git directory to its owner. */
void repository_restore_owner(const struct repository *repository);
