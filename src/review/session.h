/* What status, diff, commit and sync share: a scratch directory in the store, and the changes
 * fetched into it. They run in the user's own process, with the user's own rights on the host. */
#pragma once

#include "client/handle.h"
#include "engine/compare/changes.h"
#include "review/settings.h"

/* Which changes a user asks about. */
struct scope {
    string_list paths, excluded; /* as they were given */
    bool with_ignored;
};

struct session {
    char *store, *name; /* the second is the sandbox's */
    int scratches;
    struct blob_dir *scratch;
    char *scratch_path;
    char *workspace;
    bool is_off_host; /* the workspace is an image's or empty, whatever the host has at its path */
    struct host_settings settings;
    string_list paths, excluded; /* absolute */
    bool with_ignored;
    change_list changes;
    struct blob_dir *host, *inside; /* their root directories; the second for a branch or a sync */
};

struct question {
    enum purpose purpose;
    const char *from, *to; /* NULL for "base" and "now" */
    const struct scope *scope;
    const char *repository;
};

/* Close it even on failure. */
int session_open(struct session *session);
void session_close(struct session *session);
/* Opens it, and reads what a question needs to know of the host. */
int session_begin(struct session *session, deltabox *sandbox);
int session_fetch(struct session *session, deltabox *sandbox, const struct question *question);
/* Both of those. */
int session_compare(struct session *session, deltabox *sandbox, const struct question *question);
/* For a diff that was fetched. A sandbox of an image alone has a workspace that nothing is likely
 * to touch, so this fails where an empty patch would hide changes, and else gives a notice. */
int session_explain_empty_diff(const struct session *session, deltabox *sandbox,
                               const struct question *question);
/* Relative to the workspace, if it lies in it. */
const char *session_path(const struct session *session, const char *path);
/* Makes the scratch directory an empty git directory. */
int session_make_repository(const struct session *session);
/* Waits until no other commit or sync of the store runs. The result holds the lock, and is the
 * directory of the records for undo. */
int session_lock(const struct session *session);

/* The entry at an absolute path, by way of no symlink. If its parent is missing, so is it. */
int root_entry(struct blob_dir *root, const char *path, struct node **ret);
