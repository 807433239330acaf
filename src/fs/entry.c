#include "fs/entry.h"

#include <sys/sendfile.h>
#include <sys/xattr.h>

#include "base/io.h"

struct sink {
    int fd;
    off_t size;
};

static int punch(int fd, off_t start, off_t end)
{
    if (start < end &&
        fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, end - start))
        return fail_errno("make a hole");
    return 0;
}

static int put_block(void *context, uint64_t offset, page_id id)
{
    const struct sink *sink = context;
    if (id == PAGE_NONE)
        return punch(sink->fd, (off_t)offset, (off_t)(offset + PAGE_BYTES));
    uint64_t left = (uint64_t)sink->size - offset;
    size_t size = left < PAGE_BYTES ? left : PAGE_BYTES;
    ssize_t put = pwrite(sink->fd, page_bytes(id), size, (off_t)offset);
    if (put >= 0 && put != (ssize_t)size)
        errno = ENOSPC;
    return put == (ssize_t)size ? 0 : fail_errno("write");
}

/* copy_file_range makes a reflink where it can, but does not cross filesystems. */
static int copy_extent(int source, int fd, off_t start, off_t end)
{
    while (start < end) {
        off_t out = start;
        ssize_t put = copy_file_range(source, &start, fd, &out, (size_t)(end - start), 0);
        if (put < 0 && (errno == EXDEV || errno == EINVAL || errno == ENOTSUP) &&
            lseek(fd, start, SEEK_SET) >= 0)
            put = sendfile(fd, source, &start, (size_t)(end - start));
        if (put <= 0)
            return put ? fail_errno("copy") : 0;
    }
    return 0;
}

/* The first `stale` bytes of the file are old, so holes there have to be made. */
static int copy_content(int source, int fd, off_t size, off_t stale)
{
    off_t done = 0;
    int more;
    for (off_t start = 0, end; (more = next_extent(source, size, &start, &end)) > 0; start = end) {
        TRY(punch(fd, done, start < stale ? start : stale));
        TRY(copy_extent(source, fd, start, end));
        done = end;
    }
    TRY(more);
    return punch(fd, done, size < stale ? size : stale);
}

struct overwrite {
    struct sink sink;
    off_t done, stale;
};

static int put_over_unknown(void *context, uint64_t offset, page_id id)
{
    struct overwrite *state = context;
    TRY(punch(state->sink.fd, state->done,
              (off_t)offset < state->stale ? (off_t)offset : state->stale));
    state->done = (off_t)(offset + PAGE_BYTES);
    return put_block(&state->sink, offset, id);
}

static int write_content(int fd, const struct node *from, const struct node *to, int source)
{
    off_t had = from ? from->size : 0;
    struct overwrite state = {.sink = {fd, to->size}, .stale = had < to->size ? had : to->size};
    if (had != to->size && ftruncate(fd, to->size) < 0)
        return fail_errno("resize");
    if (to->unread)
        return copy_content(source, fd, to->size, state.stale);
    if (from && !from->unread)
        return pages_diff(from->content, to->content, 0, (uint64_t)to->size, put_block,
                          &state.sink);
    TRY(pages_diff(NULL, to->content, 0, (uint64_t)to->size, put_over_unknown, &state));
    return punch(fd, state.done, state.stale);
}

/* O_TRUNC would drop the private pages of processes that map the file. */
int entry_overwrite(int dir, const struct node *from, const struct node *to, int source)
{
    auto_fd int fd = open_at(dir, to->name, O_WRONLY | O_NOFOLLOW | O_NONBLOCK);
    TRY(fd);
    return write_content(fd, from, to, source);
}

int entry_create(int dir, const struct node *node, int source)
{
    if (S_ISLNK(node->mode))
        return symlinkat(node->target, dir, node->name) < 0 ? fail_errno("make a symlink") : 0;
    if (!S_ISREG(node->mode))
        return mknodat(dir, node->name, (node->mode & S_IFMT) | 0600, 0) < 0
                   ? fail_errno("make a special file")
                   : 0;
    auto_fd int fd = open_at(dir, node->name, O_WRONLY | O_CREAT | O_EXCL);
    TRY(fd);
    return write_content(fd, NULL, node, source);
}

static int each_xattr(const char *path, const buffer *xattrs, bool set)
{
    for (size_t at = 0; at < xattrs->count;) {
        const char *key = xattrs->at + at;
        uint32_t size;
        at += strlen(key) + 1;
        memcpy(&size, xattrs->at + at, sizeof size);
        at += sizeof size;
        if (set ? lsetxattr(path, key, xattrs->at + at, size, 0) < 0
                : lremovexattr(path, key) < 0 && errno != ENODATA)
            return fail_errno("set attribute %s", key);
        at += size;
    }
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
    if (!xattrs_equal(has, &to->xattrs))
        TRY(each_xattr(path, has, false));
    return each_xattr(path, &to->xattrs, true);
}

int entry_finish(int dir, const struct node *from, const struct node *to)
{
    /* EINVAL: the owner has no id in a rootless namespace, and the entry stays the user's. */
    bool reown = !from || from->uid != to->uid || from->gid != to->gid;
    if (reown && fchownat(dir, to->name, to->uid, to->gid, AT_SYMLINK_NOFOLLOW) && errno != EINVAL)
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
