/* Init's ways to mount something in the sandbox's root, at a path that is not trusted. */
#pragma once

#include <sys/mount.h>

enum { MOUNT_INERT = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC };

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
