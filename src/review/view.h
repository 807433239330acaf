/* A view: a plain directory of the store that follows a sandbox's workspace.
 *
 * A process of the user's own, the follower, keeps it up to date, and ends with the keeper. It
 * locks the file SANDBOX_VIEW, which names that keeper, and ends too when that file is taken away.
 * The file outlasts a stop, and so tells a client that resumes the sandbox to start a follower
 * again. */
#pragma once

#include "client/handle.h"

/* The caller frees it. */
char *view_path(const deltabox *sandbox);
/* Starts a follower unless there is one. The caller has no threads. */
int view_open(deltabox *sandbox);
/* Waits until the follower has filled the directory. */
int view_await(const deltabox *sandbox);
/* Ends the follower, and removes all but the user's edits. The sandbox need not exist. */
int view_close(const deltabox *sandbox);
/* Appends the paths of those, from the top of the view. */
void view_list_edits(const deltabox *sandbox, string_list *paths);
