/* What a view leaves out, so that an editor or a shell that opens it runs nothing of the sandbox's,
 * and is led to no file of the host. */
#pragma once

#include "fs/compare/ignore.h"
#include "review/session.h"

/* For one look at the files, since it keeps the ignore rules that it has read. It must not move. */
struct view_filter {
    const struct session *session;
    struct blob_dir root;
    struct volume_set volumes;
    struct ignore ignore;
};

/* `root` is the sandbox's. The session needs its workspace and settings alone. */
void view_filter_start(struct view_filter *filter, const struct session *session, int root);
void view_filter_end(struct view_filter *filter);
/* These take a path from the top of the workspace, as "/a/b". The first goes by names alone, and
 * the second by the entry itself, which is no directory. */
bool view_filter_admits(struct view_filter *filter, const char *path, bool is_dir);
bool view_filter_withholds(struct view_filter *filter, const char *path);
bool view_link_stays_inside(const char *path, const char *target);
