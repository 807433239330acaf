#include "fs/tree/content.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>

#include "base/io.h"
#include "fs/tree/base.h"
#include "store/page_io.h"

enum { CHUNK = 32 * PAGE_BYTES };
#define NO_MORE ((off_t)PAGES_END)

static char ours[CHUNK], theirs[CHUNK];

/* A file, and the run of data in it that was last found. */
struct extents {
    int fd;
    off_t size, start, end;
};

static struct extents extents_of(int fd, off_t size)
{
    /* Asking about holes is not worth it for one chunk. */
    return (struct extents){fd, fd < 0 ? 0 : size, 0, size <= CONTENT_SMALL ? size : 0};
}

/* The first offset with data at or after `at`. A filesystem that cannot tell has only data. */
static off_t next_data(struct extents *file, off_t at)
{
    if (at >= file->size)
        return NO_MORE;
    if (at >= file->end) {
        file->start = lseek(file->fd, at, SEEK_DATA);
        file->end = file->start < 0 ? -1 : lseek(file->fd, file->start, SEEK_HOLE);
        if (file->start < 0)
            file->start = errno == ENXIO ? NO_MORE : at;
        if (file->end < 0 || file->end > file->size)
            file->end = file->size;
    }
    return at > file->start ? at : file->start;
}

static int stop_at_page(void *first, uint64_t offset, page_id id)
{
    (void)id;
    *(off_t *)first = (off_t)offset;
    return -1;
}

/* The next block at which either file has data or the map a page. */
static off_t next_block(struct extents *a, struct extents *b, const struct pages *pages, off_t at)
{
    off_t in_a = next_data(a, at), in_b = next_data(b, at), next = in_a < in_b ? in_a : in_b;
    pages_diff(NULL, pages, (uint64_t)at, (uint64_t)next, stop_at_page, &next);
    return next & ~(off_t)(PAGE_BYTES - 1);
}

static size_t chunk_size(off_t size, off_t at)
{
    return size - at < CHUNK ? (size_t)(size - at) : CHUNK;
}

/* Fills whole blocks, with zeros past the file's end. */
static int read_chunk(int fd, char *into, size_t size, off_t at)
{
    ssize_t got = fd < 0 ? 0 : pread(fd, into, size, at);
    if (got < 0)
        return fail_errno("read");
    memset(into + got, 0, ((size + PAGE_BYTES - 1) & ~(PAGE_BYTES - 1)) - (size_t)got);
    return 0;
}

int content_open(const struct node *node)
{
    return open_in_root(node->source->dir, node->source_path, O_RDONLY | O_NONBLOCK);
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

static int copy_data(int source, int fd, off_t size)
{
    struct extents file = extents_of(source, size);
    for (off_t at = 0; (at = next_data(&file, at)) < size; at = file.end)
        TRY(copy_extent(source, fd, at, file.end));
    return 0;
}

/* Makes the pages those blocks that differ from `source`, or from zeros if that is -1. Returns 1
 * if there are more than `most`. */
static int save_difference(struct store *store, struct node *node, int fd, int source, size_t most)
{
    struct extents file = extents_of(fd, node->size), under = extents_of(source, node->size);
    pages_clear(&node->content, ((uint64_t)node->size + PAGE_BYTES - 1) & -PAGE_BYTES, PAGES_END);
    for (off_t at = 0; (at = next_block(&file, &under, node->content, at)) < node->size;
         at += CHUNK) {
        size_t size = chunk_size(node->size, at);
        TRY(read_chunk(fd, ours, size, at));
        TRY(read_chunk(source, theirs, size, at));
        for (size_t i = 0; i < size; i += PAGE_BYTES) {
            uint64_t offset = (uint64_t)at + i;
            if (memcmp(ours + i, theirs + i, PAGE_BYTES) == 0)
                pages_clear(&node->content, offset, offset + PAGE_BYTES);
            else if (most-- == 0)
                return 1;
            else
                TRY(pages_keep(store, &node->content, offset, ours + i));
        }
    }
    return 0;
}

struct node *content_in(struct blob_dir *blob_dir, const char *path)
{
    struct stat status;
    blob_dir = base_locate(blob_dir, &path, &(const struct node *){NULL});
    /* Of the bases, only snapshots have names, and only they never change. */
    auto_fd int fd = blob_dir && *blob_dir->name ? open_in_root(blob_dir->dir, path, O_PATH) : -1;
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return NULL;
    struct node *node = node_new("", status.st_mode);
    node_refer(node, blob_dir, path);
    return node;
}

/* Returns 1 if `by_reflink` cannot be done. */
static int save_blob(struct node *node, int fd, bool by_reflink, struct blobs *blobs)
{
    if (!blobs->blob_dir)
        TRY(blob_dir_create(blobs->store, &blobs->blob_dir));
    const char *name = SHORT_TEXT("%u", blobs->count);
    auto_fd int blob = open_at(blobs->blob_dir->dir, name, O_WRONLY | O_CREAT);
    TRY(blob);
    if (by_reflink && ioctl(blob, FICLONE, fd) < 0)
        return 1;
    struct stat status;
    if (!by_reflink) {
        TRY(copy_data(fd, blob, node->size));
        if (fstat(blob, &status) == 0)
            blob_dir_add_bytes(blobs->blob_dir, (uint64_t)status.st_blocks * 512);
    }
    pages_drop(node->content);
    node->content = NULL;
    node_refer(node, blobs->blob_dir, name);
    blobs->count++;
    return 0;
}

static int save_large(struct node *node, int fd, int real, const struct node *earlier,
                      struct blobs *blobs)
{
    static bool has_reflinks = true;
    int result = has_reflinks && real >= 0 ? save_blob(node, real, true, blobs) : 1;
    if (result <= 0)
        return result;
    has_reflinks &= real < 0;
    auto_fd int source = -1;
    if (earlier && earlier->source)
        TRY(source = content_open(earlier));
    /* Pages are memory, so a file that has mostly changed starts a new blob. */
    size_t most = (size_t)node->size / PAGE_BYTES / 4;
    TRY(result = save_difference(blobs->store, node, fd, source, most < 16384 ? most : 16384));
    if (result == 1)
        return save_blob(node, fd, false, blobs);
    if (source >= 0)
        node_refer(node, earlier->source, earlier->source_path);
    return 0;
}

int content_save(struct node *node, int fd, int real, const struct node *earlier,
                 struct blobs *blobs)
{
    if (node->size >= NO_MORE)
        return fail(-EFBIG, "it is larger than 256 TiB");
    node->unread = false;
    if (node->size <= CONTENT_SMALL) {
        TRY(read_chunk(fd, ours, (size_t)node->size, 0));
        node_set_bytes(node, ours);
        return 0;
    }
    node->content = earlier ? pages_hold(earlier->content) : NULL;
    return node->size < CONTENT_LARGE ? save_difference(blobs->store, node, fd, -1, SIZE_MAX)
                                      : save_large(node, fd, real, earlier, blobs);
}

static bool same_source(const struct node *a, const struct node *b)
{
    return !a->unread && !b->unread && !a->bytes && !b->bytes && a->source == b->source &&
           (!a->source || strcmp(a->source_path, b->source_path) == 0);
}

bool content_same(const struct node *a, const struct node *b)
{
    if (a->size != b->size)
        return false;
    if (a->bytes && b->bytes)
        return memcmp(a->bytes, b->bytes, (size_t)a->size) == 0;
    return same_source(a, b) && a->content == b->content;
}

int content_compare(const struct node *a, const struct node *b)
{
    if (a->size != b->size)
        return 0;
    auto_fd int first = content_open(a);
    TRY(first);
    auto_fd int second = content_open(b);
    TRY(second);
    struct extents one = extents_of(first, a->size), other = extents_of(second, a->size);
    for (off_t at = 0; (at = next_block(&one, &other, NULL, at)) < a->size; at += CHUNK) {
        size_t size = chunk_size(a->size, at);
        TRY(read_chunk(first, ours, size, at));
        TRY(read_chunk(second, theirs, size, at));
        if (memcmp(ours, theirs, size) != 0)
            return 0;
    }
    return 1;
}

struct sink {
    int fd, source;
    off_t size;
    const struct pages *pages;
};

static int write_at(int fd, const char *bytes, size_t size, off_t at)
{
    ssize_t put = pwrite(fd, bytes, size, at);
    if (put >= 0 && put != (ssize_t)size)
        errno = ENOSPC;
    return put == (ssize_t)size ? 0 : fail_errno("write");
}

static int write_block(const struct sink *sink, const char *block, off_t at)
{
    size_t size = sink->size - at < (off_t)PAGE_BYTES ? (size_t)(sink->size - at) : PAGE_BYTES;
    if (page_is_zero(block) &&
        fallocate(sink->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, at, PAGE_BYTES) == 0)
        return 0;
    return write_at(sink->fd, block, size, at);
}

static int write_page(void *context, uint64_t offset, page_id id)
{
    const struct sink *sink = context;
    TRY(id == PAGE_NONE ? read_chunk(sink->source, theirs, PAGE_BYTES, (off_t)offset)
                        : pages_read_one(sink->pages, id, theirs));
    return write_block(sink, theirs, (off_t)offset);
}

static int resize(int fd, off_t size)
{
    return ftruncate(fd, size) < 0 ? fail_errno("resize") : 0;
}

int content_fill_from(int fd, const struct node *node, int source)
{
    if (node->bytes)
        return write_at(fd, node->bytes, (size_t)node->size, 0);
    auto_fd int opened = -1;
    if (node->source && source < 0)
        TRY(source = opened = content_open(node));
    if (node->source)
        TRY(copy_data(source, fd, node->size));
    if (node->size > CONTENT_SMALL)
        TRY(resize(fd, node->size));
    return pages_diff(NULL, node->content, 0, (uint64_t)node->size, write_page,
                      &(struct sink){fd, source, node->size, node->content});
}

static int write_difference(const struct sink *sink, const struct node *to)
{
    struct extents file = extents_of(sink->fd, to->size),
                   under = extents_of(sink->source, to->size);
    for (off_t at = 0; (at = next_block(&file, &under, to->content, at)) < to->size; at += CHUNK) {
        size_t size = chunk_size(to->size, at);
        TRY(read_chunk(sink->fd, ours, size, at));
        TRY(read_chunk(sink->source, theirs, size, at));
        for (size_t i = 0; i < size; i += PAGE_BYTES) {
            page_id id = pages_get(to->content, (uint64_t)at + i);
            TRY(id == PAGE_NONE ? 0 : pages_read_one(to->content, id, theirs + i));
            if (memcmp(ours + i, theirs + i, PAGE_BYTES) != 0)
                TRY(write_block(sink, theirs + i, at + (off_t)i));
        }
    }
    return 0;
}

int content_overwrite(int fd, const struct node *from, const struct node *to)
{
    /* A file of one block is written whole, which also makes it grow. */
    bool whole = to->bytes || (to->source && to->size <= (off_t)PAGE_BYTES);
    if (from->size > to->size || (from->size < to->size && !whole))
        TRY(resize(fd, to->size));
    auto_fd int source = -1;
    if (to->source)
        TRY(source = content_open(to));
    if (whole && !to->bytes)
        TRY(read_chunk(source, theirs, (size_t)to->size, 0));
    if (whole)
        return write_at(fd, to->bytes ? to->bytes : theirs, (size_t)to->size, 0);
    struct sink sink = {fd, source, to->size, to->content};
    /* A file that grows gets zeros, not more of its source. */
    if (same_source(from, to) && (!to->source || from->size >= to->size))
        return pages_diff(from->content, to->content, 0, (uint64_t)to->size, write_page, &sink);
    return write_difference(&sink, to);
}
