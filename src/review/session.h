/* What diff and commit share: a scratch directory in the store, and the changes fetched into it.
 * They run in the user's own process, with the user's own rights on the host. */
#pragma once

#include "client/handle.h"
#include "fs/changes.h"

struct session {
    char *store;
    int scratches;
    struct stash *scratch;
    char *workspace;
    change_list changes;
};

int session_open(struct session *session);
void session_close(struct session *session);
/* Sends a "changes" request with these fields, which it takes over. */
int session_fetch(struct session *session, deltabox *sandbox, json_t *fields);
/* Opens a session with the changes between two states, which are "base" and "now" if NULL. */
int session_compare(struct session *session, deltabox *sandbox, const char *from, const char *to);
/* Relative to the workspace, if it lies in it. */
const char *session_path(const struct session *session, const char *path);

/* Whether two entries have the same type and content. Returns 1, 0 or an error. */
int same_content(const struct node *a, const struct node *b);
/* Runs git in an empty repository, with no configuration of the user's. `files` become its
 * descriptors 0, 1, 3 and so on. Returns its exit code. */
int git_run(const struct session *session, const char *const *arguments, const char *setting,
            const int *files, size_t count);
