/* Finds the directories that a new sandbox is made from. */
#pragma once

#include "base/message.h"
#include <deltabox.h>

/* Starts a request that makes a sandbox. */
int options_pack(const struct deltabox_options *options, const char *verb, const char *workspace,
                 struct message *request);
/* The git directory of a checkout, or NULL, and the one that has its refs and objects. The caller
 * frees them. */
char *host_git_dir(const char *top);
char *host_common_dir(const char *git_dir);
/* The top of the repository that the current directory is in, or else ".". The caller frees it. */
char *default_workspace(void);
/* Appends the strings of a struct origin, in its order. */
int origin_pack(buffer *paths, const char *workspace);
/* Attaches our "/", through which a keeper finds host paths as we do. */
int origin_attach_root(struct message *request);
