/* Keeps the directory of a view like a sandbox's workspace, while the sandbox's processes run.
 *
 * It reads the live mount, and has inotify say in which directories to look again. A rewind goes
 * through that mount too. What raises no event there, such as a store through a mapping, is found
 * by a thorough update, which examines every name. A file that is read while it is being written
 * raises another event, and so is read again. */
#pragma once

#include "base/index.h"
#include "review/session.h"

struct mirrored {
    char *name;
    struct mirrored *parent;
    VEC(struct mirrored *) children; /* sorted by name */
    uint64_t stamp;                  /* of its status inside; 0 if that proves nothing */
    uint64_t sum;                    /* of the content that was last put in the view, or 0 */
    int watch;
    bool is_dir, was_listed;
    bool is_stale, holds_stale; /* it is to be listed again; it or one below it is */
};

struct view_mirror {
    const struct session *session;
    int views,
        drafts; /* the directory that holds the view under the session's name; see view_dir.h */
    int inotify;
    struct index watched; /* from a watch to its struct mirrored */
    struct mirrored top;
    bool is_blind; /* the next update must be thorough */
};

/* `root` is the sandbox's. An entry that cannot be shown does not hold back the others. */
void view_mirror_update(struct view_mirror *mirror, int root);
