#include "fs/node.h"

#include <sys/xattr.h>

#include "base/io.h"

struct node *node_new(const char *name, mode_t mode)
{
    size_t size = strlen(name) + 1;
    struct node *node = allocate(1, sizeof *node + size);
    node->references = 1;
    node->mode = mode;
    memcpy(node->name, name, size);
    return node;
}

struct node *node_copy(const struct node *node, const char *name)
{
    struct node *copy = node_new(name, node->mode);
    *copy = *node;
    copy->references = 1;
    copy->xattrs = (buffer){0};
    if (node->xattrs.count)
        buffer_add(&copy->xattrs, node->xattrs.at, node->xattrs.count);
    copy->target = node->target ? copy_string(node->target) : NULL;
    pages_hold(copy->content);
    memset(&copy->children, 0, sizeof copy->children);
    memcpy(copy->name, name, strlen(name) + 1);
    return copy;
}

struct node *node_hold(const struct node *node)
{
    struct node *held = (struct node *)node;
    if (held)
        held->references++;
    return held;
}

void node_drop(struct node *node)
{
    if (!node || --node->references)
        return;
    vec_each(child, &node->children)
        node_drop(*child);
    vec_free(&node->children);
    vec_free(&node->xattrs);
    pages_drop(node->content);
    free(node->target);
    free(node);
}

void node_release(struct node **node)
{
    node_drop(*node);
    *node = NULL;
}

/* Labels belong to the host's security module, and trusted names are out of a sandbox's reach. */
static bool is_saved_xattr(const char *name)
{
    return strncmp(name, "user.", 5) == 0 || strncmp(name, "system.posix_acl_", 17) == 0 ||
           strcmp(name, "security.capability") == 0;
}

int xattrs_read(int dir, const char *name, buffer *xattrs)
{
    static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    const char *path = ENTRY_PATH(dir, name);
    /* The kernel allocates as much as it is offered. */
    ssize_t size = llistxattr(path, names, 512);
    if (size < 0 && errno == ERANGE)
        size = llistxattr(path, names, sizeof names);
    if (size < 0)
        return errno == ENOTSUP ? 0 : fail_errno("list the attributes of %s", name);
    for (const char *key = names; key < names + size; key += strlen(key) + 1) {
        if (!is_saved_xattr(key))
            continue;
        ssize_t length = lgetxattr(path, key, value, sizeof value);
        if (length < 0)
            return fail_errno("read attribute %s of %s", key, name);
        buffer_add_string(xattrs, key);
        buffer_add(xattrs, &(uint32_t){(uint32_t)length}, sizeof(uint32_t));
        buffer_add(xattrs, value, (size_t)length);
    }
    return 0;
}

bool xattrs_equal(const buffer *a, const buffer *b)
{
    return a->count == b->count && (!a->count || memcmp(a->at, b->at, a->count) == 0);
}

int node_load(int dir, const char *name, struct node **ret)
{
    auto_node struct node *node = node_new(name, 0);
    struct stat status;
    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
        node->mode = status.st_mode;
        node->uid = status.st_uid;
        node->gid = status.st_gid;
        node->mtime = status.st_mtim;
        node->unread = S_ISREG(node->mode);
        node->size = node->unread ? status.st_size : 0;
        if (!S_ISDIR(node->mode) && status.st_nlink > 1)
            node->link_group = status.st_ino;
    } else if (errno != ENOENT) {
        return fail_errno("examine %s", name);
    }
    if (S_ISLNK(node->mode)) {
        char target[PATH_MAX];
        TRY(read_link(dir, name, target));
        node->target = copy_string(target);
    } else if (node->mode) {
        TRY(xattrs_read(dir, name, &node->xattrs));
    }
    *ret = node_hold(node);
    return 0;
}

int next_extent(int fd, off_t size, off_t *start, off_t *end)
{
    *end = size;
    if (*start >= size || size <= (off_t)PAGE_BYTES)
        return *start < size;
    *start = lseek(fd, *start, SEEK_DATA);
    if (*start < 0)
        return errno == ENXIO ? 0 : fail_errno("find the data in a file");
    *end = lseek(fd, *start, SEEK_HOLE);
    if (*end < 0)
        return fail_errno("find the holes in a file");
    *start &= ~(off_t)(PAGE_BYTES - 1);
    *end = *end < size ? *end : size;
    return *start < *end;
}

static int keep_block(struct node *node, uint64_t offset, const char *bytes)
{
    page_id id = pages_get(node->content, offset);
    if (id != PAGE_NONE && memcmp(page_bytes(id), bytes, PAGE_BYTES) == 0)
        return 0;
    TRY(page_new(&id));
    memcpy(page_bytes(id), bytes, PAGE_BYTES);
    pages_set(&node->content, offset, id);
    return 0;
}

static int read_extent(struct node *node, int fd, off_t start, off_t end)
{
    static char block[32 * PAGE_BYTES];
    for (; start < end; start += (off_t)sizeof block) {
        size_t want = end - start < (off_t)sizeof block ? (size_t)(end - start) : sizeof block;
        ssize_t got = pread(fd, block, want, start);
        if (got != (ssize_t)want)
            return got < 0 ? fail_errno("read %s", node->name)
                           : fail(-EAGAIN, "%s shrank while it was read", node->name);
        memset(block + want, 0, -want & (PAGE_BYTES - 1));
        for (size_t at = 0; at < want; at += PAGE_BYTES)
            TRY(keep_block(node, (uint64_t)start + at, block + at));
    }
    return 0;
}

int node_read_content(struct node *node, int dir, const struct node *earlier)
{
    if ((uint64_t)node->size > PAGES_END)
        return fail(-EFBIG, "%s is larger than 256 TiB", node->name);
    auto_fd int fd = open_at(dir, node->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    TRY(fd);
    node->content = earlier ? pages_hold(earlier->content) : NULL;
    uint64_t hole = 0;
    int more;
    for (off_t start = 0, end; (more = next_extent(fd, node->size, &start, &end)) > 0;) {
        pages_clear(&node->content, hole, (uint64_t)start);
        TRY(read_extent(node, fd, start, end));
        hole = ((uint64_t)end + PAGE_BYTES - 1) & ~(PAGE_BYTES - 1);
        start = (off_t)hole;
    }
    pages_clear(&node->content, hole, PAGES_END);
    node->unread = false;
    return more;
}

bool node_same_attributes(const struct node *a, const struct node *b)
{
    return a->mode == b->mode && a->uid == b->uid && a->gid == b->gid && a->size == b->size &&
           a->mtime.tv_sec == b->mtime.tv_sec && a->mtime.tv_nsec == b->mtime.tv_nsec &&
           xattrs_equal(&a->xattrs, &b->xattrs);
}

static bool find_child(const struct node *dir, const char *name, size_t *index)
{
    size_t low = 0, high = dir->children.count;
    while (low < high) {
        *index = low + (high - low) / 2;
        int order = strcmp(name, dir->children.at[*index]->name);
        if (order == 0)
            return true;
        if (order < 0)
            high = *index;
        else
            low = *index + 1;
    }
    *index = low;
    return false;
}

struct node *node_child(const struct node *dir, const char *name)
{
    size_t index;
    return dir && find_child(dir, name, &index) ? dir->children.at[index] : NULL;
}

void node_put(struct node *dir, const char *name, struct node *child)
{
    size_t index;
    if (find_child(dir, name, &index)) {
        node_drop(dir->children.at[index]);
        if (child)
            dir->children.at[index] = child;
        else
            vec_remove(&dir->children, index);
    } else if (child) {
        vec_insert(&dir->children, index, child);
    }
}

void node_share_children(struct node *dir, const struct node *from)
{
    vec_reserve(&dir->children, from->children.count);
    vec_each(child, &from->children)
        dir->children.at[dir->children.count++] = node_hold(*child);
}
