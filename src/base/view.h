/* Which parts of the host a sandbox sees. Its files hold a mount point for each. */
#pragma once

#include "base/io.h"

static const char *const view_devices[] = {"null", "zero", "full", "random", "urandom", "tty"};

/* Whether a sandbox has its own directory of this name in "/". */
static inline bool view_is_private(const char *name)
{
    static const char *const names[] = {"dev", "proc", "run", "sys", "tmp"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

/* Whether a path of the host lies in one of those. */
static inline bool view_lacks(const char *path)
{
    return view_is_private(SHORT_TEXT("%.*s", (int)strcspn(path + 1, "/"), path + 1));
}

/* Whether a rootless sandbox sees this entry of the host's "/", read-only. */
static inline bool view_shares_dir(int root, const char *name)
{
    struct stat status;
    return !view_is_private(name) && fstatat(root, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISDIR(status.st_mode);
}

/* Rootless, a hidden entry of "/" is left out, and needs no cover. */
static inline bool view_hides_top(const string_list *hidden, const char *name)
{
    vec_each(path, hidden)
        if (strcmp(*path + 1, name) == 0)
            return true;
    return false;
}

/* If a sandbox has this file when it is mounted, it shows that as the id of the kernel's boot. */
#define VIEW_BOOT_ID "/run/deltabox-boot-id"
