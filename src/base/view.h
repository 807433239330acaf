/* Which parts of the host a sandbox sees. Its files hold a mount point for each. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "base/scope.h"

static const char *const view_devices[] = {"null", "zero", "full", "random", "urandom", "tty"};

/* Whether a rootless sandbox sees this entry of the host's "/", read-only. */
static inline bool view_shares_dir(int root, const char *name)
{
    static const char *const private[] = {"dev", "proc", "run", "sys", "tmp", "lost+found"};
    for (size_t i = 0; i < COUNT(private); i++)
        if (strcmp(name, private[i]) == 0)
            return false;
    struct stat status;
    return fstatat(root, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode);
}
