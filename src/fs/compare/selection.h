/* Lists the changes of a workspace that a review is about, and says of the rest what it is. */
#pragma once

#include "fs/compare/changes.h"
#include "fs/compare/ignore.h"

struct selection {
    string_list paths, excluded; /* absolute; with no paths, all is chosen */
    const char *global_ignores;
    off_t size_limit; /* if not 0, a file of this size or more is not read */
    bool with_ignored;
    bool with_git;                /* git directories are listed */
    bool with_times;              /* an entry that differs in its time alone is a change */
    bool copies_new_repositories; /* one that `from` lacks is listed as plain files */
};

/* Whether no path selects this one or something below it. */
bool selection_leaves_out(const struct selection *selection, const char *path);
/* Whether it stays behind as ignored. `ignore` is that of the side which has the entry. */
bool selection_ignores(const struct selection *selection, struct ignore *ignore, const char *path,
                       bool is_dir);

/* Appends what differs in one volume. If there is `retimed`, it gets the paths within the volume
 * of the entries that were read and found alike. */
int selection_collect(const struct selection *selection, const struct tree_view *from,
                      const struct tree_view *to, size_t volume, change_list *changes,
                      buffer *retimed);
/* Appends the places that differ in a volume that is no snapshot. */
int outside_collect(const struct tree_view *from, const struct tree_view *to, size_t volume,
                    change_list *changes);
/* How many names deep that goes. */
int outside_depth(size_t volume);
