/* Makes and attaches mounts by descriptor. A path is resolved within the given root, since the
 * sandbox may have put symlinks on it. */
#pragma once

#include <sys/mount.h>

enum { MOUNT_INERT = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC };

/* These two fail as system calls do, with -1 and errno. The first returns a new filesystem that is
 * attached nowhere; `key` may be NULL. The second puts it on `dir` itself if `name` is "". */
int mount_make(const char *type, const char *key, const char *value, unsigned attributes);
int mount_move(int mount, int dir, const char *name);

int mount_attach(int mount, int root, const char *path);
/* With the mounts below it. */
int mount_bind(unsigned flags, int dir, const char *source, int root, const char *path);
static inline int mount_bind_read_only(int dir, const char *source, int root, const char *path)
{
    return mount_bind(MOUNT_ATTR_RDONLY, dir, source, root, path);
}

/* Returns the mount. `key` may be NULL. */
int mount_new(const char *type, const char *key, const char *value, unsigned attributes, int root,
              const char *path);
int mount_set_read_only(int mount);
/* Makes what is at a path unreadable, if anything is. */
int mount_cover(int root, const char *path);
