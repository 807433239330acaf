#include "fs/copy/entry.h"

#include <search.h>
#include <sys/xattr.h>

#include "base/io.h"
#include "fs/tree/content.h"

struct first_link {
    uint64_t group;
    char path[];
};

static int by_group(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(uint64_t));
}

const char *link_first(void **links, uint64_t group, const char *path)
{
    struct first_link **first = group ? tfind(&group, links, by_group) : NULL;
    if (first || !group)
        return first ? (*first)->path : NULL;
    size_t size = strlen(path) + 1;
    struct first_link *added = allocate(1, sizeof *added + size);
    added->group = group;
    memcpy(added->path, path, size);
    must(tsearch(added, links, by_group));
    return NULL;
}

int entry_create_from(int dir, const struct node *node, int source)
{
    if (S_ISLNK(node->mode))
        return symlinkat(node->target, dir, node->name) < 0 ? fail_errno("make a symlink") : 0;
    if (!S_ISREG(node->mode))
        return mknodat(dir, node->name, (node->mode & S_IFMT) | 0600, 0) < 0
                   ? fail_errno("make a special file")
                   : 0;
    auto_fd int fd = open_at(dir, node->name, O_WRONLY | O_CREAT | O_EXCL);
    TRY(fd);
    return content_fill_from(fd, node, source);
}

static int each_xattr(const char *path, const buffer *xattrs, bool set)
{
    struct xattr each;
    for (size_t at = 0; xattrs_next(xattrs, &at, &each);)
        if (set ? lsetxattr(path, each.key, each.value, each.size, 0) < 0
                : lremovexattr(path, each.key) < 0 && errno != ENODATA)
            return fail_errno("set attribute %s", each.key);
    return 0;
}

static int restore_xattrs(int dir, const struct node *from, const struct node *to)
{
    /* A new entry may have inherited an ACL, and a write drops a file's capabilities. */
    auto_vec buffer inherited = {0};
    if (!from)
        TRY(xattrs_read(dir, to->name, &inherited));
    const buffer *has = from ? &from->xattrs : &inherited;
    if (!has->count && !to->xattrs.count)
        return 0;
    const char *path = ENTRY_PATH(dir, to->name);
    if (!buffers_equal(has, &to->xattrs))
        TRY(each_xattr(path, has, false));
    return each_xattr(path, &to->xattrs, true);
}

/* To look is quicker than to set. */
static bool has_owner(int dir, const struct node *node)
{
    struct stat status;
    return fstatat(dir, node->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           status.st_uid == node->uid && status.st_gid == node->gid;
}

int entry_finish(int dir, const struct node *from, const struct node *to)
{
    /* EINVAL: the owner has no id in a rootless namespace, and the entry stays the user's. */
    bool reown = !from || from->uid != to->uid || from->gid != to->gid;
    if (reown && !has_owner(dir, to) &&
        fchownat(dir, to->name, to->uid, to->gid, AT_SYMLINK_NOFOLLOW) && errno != EINVAL)
        return fail_errno("set the owner");
    if (!S_ISLNK(to->mode)) {
        TRY(restore_xattrs(dir, from, to));
        if ((reown || from->mode != to->mode || to->mode & (S_ISUID | S_ISGID)) &&
            fchmodat(dir, to->name, to->mode & ALLPERMS, 0) < 0)
            return fail_errno("set the mode");
    }
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, to->mtime};
    return utimensat(dir, to->name, times, AT_SYMLINK_NOFOLLOW) ? fail_errno("set the time") : 0;
}
