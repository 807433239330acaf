/* The directories that a caller's TMPDIR and XDG_RUNTIME_DIR name are the host's, so a sandbox
 * lacks them or cannot write to them. */
#pragma once

#include "jail/jail.h"

/* If a setting is one of those, makes its directory inside. Returns the setting, or one to use in
 * its place. */
const char *scratch_dir_provide(int root, const struct user_ids *user, const char *setting);
