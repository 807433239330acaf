#include "fs/tree/xattrs.h"

#include <sys/xattr.h>

#include "base/io.h"

/* Labels belong to the host's security module, trusted names are out of a sandbox's reach, and
 * rootless an overlay keeps its own marks among the user's. */
bool xattr_is_saved(const char *name)
{
    if (strncmp(name, "user.overlay.", 13) == 0)
        return false;
    return strncmp(name, "user.", 5) == 0 || strncmp(name, "system.posix_acl_", 17) == 0 ||
           strcmp(name, "security.capability") == 0;
}

static ssize_t list_xattrs(int dir, const char *name, char *names, size_t room)
{
    enum { LISTXATTRAT = 465 }; /* Linux 6.13, the same on every architecture */
    ssize_t size = syscall(LISTXATTRAT, dir, name, AT_SYMLINK_NOFOLLOW, names, room);
    return size < 0 && (errno == ENOSYS || errno == EPERM)
               ? llistxattr(ENTRY_PATH(dir, name), names, room)
               : size;
}

void xattrs_add(buffer *xattrs, const char *key, const void *value, size_t size)
{
    buffer_add_string(xattrs, key);
    buffer_add(xattrs, &(uint32_t){(uint32_t)size}, sizeof(uint32_t));
    buffer_add(xattrs, value, size);
}

int xattrs_read(int dir, const char *name, buffer *xattrs)
{
    static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    /* The kernel allocates as much as it is offered. */
    ssize_t size = list_xattrs(dir, name, names, 512);
    if (size < 0 && errno == ERANGE)
        size = list_xattrs(dir, name, names, sizeof names);
    if (size < 0)
        return errno == ENOTSUP ? 0 : fail_errno("list the attributes of %s", name);
    for (const char *key = names; key < names + size; key += strlen(key) + 1) {
        if (!xattr_is_saved(key))
            continue;
        ssize_t length = lgetxattr(ENTRY_PATH(dir, name), key, value, sizeof value);
        if (length < 0)
            return fail_errno("read attribute %s of %s", key, name);
        xattrs_add(xattrs, key, value, (size_t)length);
    }
    return 0;
}

bool xattrs_next(const buffer *xattrs, size_t *at, struct xattr *xattr)
{
    if (*at >= xattrs->count)
        return false;
    xattr->key = xattrs->at + *at;
    *at += strlen(xattr->key) + 1;
    memcpy(&xattr->size, xattrs->at + *at, sizeof xattr->size);
    xattr->value = xattrs->at + *at + sizeof xattr->size;
    *at += sizeof xattr->size + xattr->size;
    return true;
}
