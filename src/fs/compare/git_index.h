/* Which paths a checkout tracks, read from git's index. A keeper needs that for every review, and
 * must not run git on what a sandbox wrote. The format is in gitformat-index(5). */
#pragma once

#include "fs/tree/tree.h"

struct tracked {
    size_t name; /* in `names` */
    uint32_t mtime, size;
};

struct git_index {
    buffer names;
    VEC(struct tracked) entries; /* sorted by name */
};

/* The git directory of the checkout at `top`, or NULL if that is none. The caller frees it. */
char *git_dir_of(const struct tree_view *view, const char *top);
/* An index that is missing or damaged gives the entries that can be read. */
void git_index_read(struct git_index *index, const struct tree_view *view, const char *git_dir);
void git_index_free(struct git_index *index);
/* By a path from the checkout's top. For a directory, it gives the first entry below. */
const struct tracked *git_index_find(const struct git_index *index, const char *path, bool is_dir);
