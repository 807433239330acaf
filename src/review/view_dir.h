/* The directory of a view, in which the user may have written too.
 *
 * Each file and symlink of ours is marked: the nanoseconds of its time are a checksum of its path
 * and content. Whatever lacks the mark is the user's, and is never replaced or removed. So no
 * record is needed that a crash could leave out of date. Nothing is written in place, and no
 * symlink is followed. */
#pragma once

#include "base/scope.h"

enum { VIEW_FILE_MAX = 64 << 20, VIEW_DEPTH_MAX = 100 };

struct view_place {
    int dir;
    const char *name;
    const char *path; /* from the top of the view, as "/a/b" */
    int drafts;       /* a directory beside the view, which the caller has locked */
};

/* What a regular file or a symlink holds. */
struct view_content {
    bool is_link;
    buffer bytes;
    long nanoseconds; /* of its time, when it was read */
};

void view_content_free(struct view_content *content);
/* Fails for any other kind of entry, and for a file of more than VIEW_FILE_MAX bytes. */
int view_content_read(int dir, const char *name, struct view_content *content);
uint64_t view_content_sum(const struct view_content *content, const char *path);

/* Fails if the filesystem of this directory cannot hold the marks. */
int view_dir_probe(int drafts);
/* These rename what the user has in that place to NAME.edited-N. The second opens the directory. */
int view_dir_put(const struct view_place *place, const struct view_content *content);
int view_dir_make(const struct view_place *place);
/* Removes what is ours at and below the place. */
void view_dir_remove(const struct view_place *place);
/* Appends the paths of what is the user's at and below the place. */
void view_dir_list_edits(const struct view_place *place, string_list *paths);
