#include "fs/tree/versions.h"

#include <sys/mman.h>

#include "base/io.h"
#include "fs/tree/content.h"

static bool is_just_a_file(const struct node *node)
{
    return node->source && !node->content && !node->bytes;
}

int version_open(const struct node *node)
{
    if (is_just_a_file(node))
        return content_open(node);
    auto_fd int fd = memfd_create("version", MFD_CLOEXEC);
    if (fd < 0)
        return fail_errno("read %s", node->name);
    TRY(content_fill(fd, node));
    return take_fd(&fd);
}

int version_read(const struct node *node, buffer *content)
{
    content->count = 0;
    if (node->size <= CONTENT_SMALL)
        return version_append(node, content);
    auto_fd int fd = version_open(node);
    TRY(fd);
    vec_reserve(content, (size_t)node->size + 8192);
    return read_whole(fd, content);
}

/* A file of the host may have shrunk since its size was read; what is missing counts as zeros. */
static int read_small(const struct node *node, char *bytes)
{
    memset(bytes, 0, (size_t)node->size);
    if (node->bytes || !node->size)
        return memcpy(bytes, node->size ? node->bytes : "", (size_t)node->size), 0;
    /* Noting the access would take longer than the read. */
    auto_fd int fd = is_just_a_file(node) ? open_in_root(node->source->dir, node->source_path,
                                                         O_NOATIME | O_NONBLOCK)
                                          : -EPERM;
    TRY(fd = fd == -EPERM ? version_open(node) : fd);
    return pread(fd, bytes, (size_t)node->size, 0) < 0 ? fail_errno("read %s", node->name) : 0;
}

int version_append(const struct node *node, buffer *to)
{
    char bytes[CONTENT_SMALL];
    TRY(read_small(node, bytes));
    buffer_add(to, bytes, (size_t)node->size);
    return 0;
}

static int compare_small(const struct node *a, const struct node *b)
{
    char first[CONTENT_SMALL], second[CONTENT_SMALL];
    TRY(read_small(a, first));
    TRY(read_small(b, second));
    return memcmp(first, second, (size_t)a->size) == 0;
}

static int compare_written_out(const struct node *a, const struct node *b)
{
    enum { STEP = 1 << 16 };
    auto_fd int first = version_open(a);
    TRY(first);
    auto_fd int second = version_open(b);
    TRY(second);
    auto_free char *blocks = allocate(2, STEP);
    for (off_t at = 0; at < a->size; at += STEP) {
        ssize_t got = pread(first, blocks, STEP, at);
        if (got <= 0 || pread(second, blocks + STEP, STEP, at) != got ||
            memcmp(blocks, blocks + STEP, (size_t)got) != 0)
            return 0;
    }
    return 1;
}

int same_content(const struct node *a, const struct node *b)
{
    if ((a->mode ^ b->mode) & S_IFMT || a->size != b->size)
        return 0;
    if (S_ISLNK(a->mode))
        return strcmp(a->target, b->target) == 0;
    if (!S_ISREG(a->mode) || content_same(a, b))
        return 1;
    if (a->size <= CONTENT_SMALL)
        return compare_small(a, b);
    return is_just_a_file(a) && is_just_a_file(b) ? content_compare(a, b)
                                                  : compare_written_out(a, b);
}

int versions_alike(const struct node *a, const struct node *b)
{
    return a->mode == b->mode && buffers_equal(&a->xattrs, &b->xattrs) ? same_content(a, b) : 0;
}

bool version_is_cheap(const struct node *node)
{
    return node->size < CONTENT_LARGE || is_just_a_file(node);
}

int version_keep(struct node *node, struct blobs *blobs)
{
    if (!S_ISREG(node->mode) || !node->source)
        return 0;
    auto_fd int fd = content_open(node);
    TRY(fd);
    blob_dir_release(&node->source);
    free(node->source_path);
    node->source_path = NULL;
    return content_save(node, fd, -1, NULL, blobs);
}
