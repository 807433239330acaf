/* Files that would make the host run something later. A commit takes them only by name. */
#pragma once

#include "fs/changes.h"

/* By its path alone. `in_git` says that the path starts inside a git directory. */
bool path_is_guarded(const char *path, bool in_git);
bool change_is_guarded(const struct change *change, const char *path, bool in_git);
/* Whether a path leads through a git directory. */
bool path_is_gits(const char *path);
