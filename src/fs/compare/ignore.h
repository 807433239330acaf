/* Which paths git ignores, by the rules of gitignore(5). A .gitignore counts also where there is no
 * repository yet. The rules of a directory are read when a path in it is first asked about, and
 * kept while the questions stay below it, as those of a walk do. */
#pragma once

#include "fs/compare/git_index.h"

struct ignore {
    struct tree_view view;
    const char *top;    /* of the workspace */
    const char *global; /* the text of the user's own rules */
    VEC(struct ignore_level *) levels;
};

/* These take an absolute path below the top. What is tracked, or holds that, is not ignored. */
bool ignore_matches(struct ignore *ignore, const char *path, bool is_dir);
bool ignore_is_tracked(struct ignore *ignore, const char *path, bool is_dir);
/* Whether a rule matches it or a directory above, tracked or not. */
bool ignore_has_rule(struct ignore *ignore, const char *path, bool is_dir);
void ignore_free(struct ignore *ignore);
