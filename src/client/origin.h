/* Finds the directories that a new sandbox is made from. */
#pragma once

#include "base/message.h"
#include <deltabox.h>

/* Starts a request that makes a sandbox. */
int options_pack(const struct deltabox_options *options, const char *verb, const char *workspace,
                 struct message *request);
/* Appends the strings of a struct origin, in its order. */
int origin_pack(buffer *paths, const char *workspace);
/* Attaches our "/", through which a keeper finds host paths as we do. */
int origin_attach_root(struct message *request);
/* The path made absolute, with its symlinks as they are. The caller frees it. */
char *absolute_path(const char *path);
