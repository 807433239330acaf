/* Paths as text, for entries that may exist on one side only. The caller frees each result. */
#pragma once

#include <stdbool.h>

/* All before the last slash. */
char *path_parent(const char *path);
/* The absolute path that `given` means in `dir`, without dots. */
char *path_resolve(const char *dir, const char *given);
/* Whether a name is in a list that ends with NULL, in any case, as some filesystems match it. */
bool name_is_one_of(const char *name, const char *const *list);
