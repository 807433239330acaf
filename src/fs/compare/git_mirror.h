/* A mirror is what git may safely be run on in place of a sandbox's repository: regular files that
 * hold its refs, index and objects, and nothing of its configuration, hooks or alternates.
 *
 * The repository of change N has the mirrors git-N/old and git-N/new. Only the second has objects:
 * those that the sandbox added, and the snapshot's as an alternate. */
#pragma once

#include "fs/compare/changes.h"
#include "fs/tree/tree.h"

bool is_git_dir(const struct tree_view *view, const char *path);
/* Writes the two in `dir`/`name`, unless the new side has no repository there. */
int git_mirror_write(const char *path, const struct tree_view *old, const struct tree_view *new,
                     bool with_index, int dir, const char *name);
/* Writes them for each repository whose refs are among the changes, or `with_index` its index. */
int git_mirrors_write(const change_list *changes, const struct tree_view *old,
                      const struct tree_view *new, bool with_index, int dir);
