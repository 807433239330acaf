/* Files are read and changed by commands inside, which can do no more than any other command. The
 * server holds no file of a sandbox open, since a checkpoint could not see what it writes.
 *
 * At E2B such requests are never denied, and what they make is the user's. So where the user is
 * denied and the sandbox has a root, the script runs again as root. */
#pragma once

#include "serve/rpc.h"

#include <deltabox.h>

/* A script has its paths as $1 and $2, and these functions:
 *   own PATH       gives it to the user
 *   parents PATH   makes the directories that lead to it
 *   refuse CODE TEXT   fails with that errno */
int script_run(struct rpc *rpc, const char *script, const char *path, const char *other,
               const struct deltabox_io *io);
/* Replaces a leading "~" by the user's home, where a relative path also starts if the request names
 * a user. The caller frees the result. */
int path_expand(struct rpc *rpc, const char *given, char **path);
/* The same for a field of the request, which stands for "." if it is missing. */
int rpc_path(struct rpc *rpc, const json_t *holder, const char *key, char **path);

/* A script with numbers in it, in a string that lives until the end of the enclosing block. */
#define SCRIPT(...) format_into((char[256]){0}, 256, __VA_ARGS__)
