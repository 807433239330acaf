#include "fs/tree/node.h"

#include "base/io.h"
#include "store/places.h"

static uint64_t total;

uint64_t nodes_total(void)
{
    return total;
}

void node_set_bytes(struct node *node, const char *bytes)
{
    node->bytes = copy_bytes(bytes, (size_t)node->size);
    total += (uint64_t)node->size;
}

struct node *node_new(const char *name, mode_t mode)
{
    size_t size = strlen(name) + 1;
    struct node *node = allocate(1, sizeof *node + size);
    total += sizeof *node;
    node->references = 1;
    node->mode = mode;
    memcpy(node->name, name, size);
    return node;
}

struct node *node_copy(const struct node *node, const char *name)
{
    struct node *copy = node_new(name, node->mode);
    *copy = *node;
    copy->place = 0;
    copy->references = 1;
    copy->source = node_is_dir(node) ? NULL : node->source;
    copy->xattrs = (buffer){0};
    if (node->xattrs.count)
        buffer_add(&copy->xattrs, node->xattrs.at, node->xattrs.count);
    copy->target = node->target ? copy_string(node->target) : NULL;
    copy->source_path = copy->source ? copy_string(node->source_path) : NULL;
    if (node->bytes)
        node_set_bytes(copy, node->bytes);
    pages_hold(copy->content);
    blob_dir_hold(copy->source);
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
    place_forget(node->store, &node->place);
    vec_free(&node->xattrs);
    pages_drop(node->content);
    blob_dir_release(&node->source);
    total -= sizeof *node + (node->bytes ? (uint64_t)node->size : 0);
    free(node->source_path);
    free(node->bytes);
    free(node->target);
    free(node);
}

void node_release(struct node **node)
{
    node_drop(*node);
    *node = NULL;
}

bool node_has_capabilities(const struct node *node)
{
    static const char name[] = "security.capability";
    return node->xattrs.count && memmem(node->xattrs.at, node->xattrs.count, name, sizeof name);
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
            node->link_group = status.st_ino ^ (uint64_t)status.st_dev << 48;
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

void node_refer(struct node *node, struct blob_dir *blob_dir, const char *path)
{
    node->source = blob_dir_hold(blob_dir);
    node->source_path = copy_string(path);
    node->unread = false;
    node->opaque = node_is_dir(node);
}

int node_list(const struct node *dir)
{
    if (!node_is_dir(dir) || !dir->source)
        return 0;
    struct node *own = (struct node *)dir;
    auto_fd int fd = open_in_root(dir->source->dir, dir->source_path, O_DIRECTORY);
    auto_strings string_list names = {0};
    TRY(fd);
    TRY(list_dir(fd, &names));
    string_list_sort(&names);
    vec_each(name, &names) {
        auto_free char *path = format_string("%s/%s", dir->source_path, *name);
        struct node *child = NULL;
        TRY(node_load(fd, *name, &child));
        if (child->unread || node_is_dir(child))
            node_refer(child, dir->source, path);
        node_put(own, *name, child);
    }
    blob_dir_release(&own->source);
    return 0;
}

bool node_same_attributes(const struct node *a, const struct node *b)
{
    return a->mode == b->mode && a->uid == b->uid && a->gid == b->gid && a->size == b->size &&
           a->mtime.tv_sec == b->mtime.tv_sec && a->mtime.tv_nsec == b->mtime.tv_nsec &&
           buffers_equal(&a->xattrs, &b->xattrs);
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

struct node *node_find(const struct node *root, const char *path)
{
    auto_free char *parts = copy_string(path);
    for (char *rest = parts, *part; root && (part = strsep(&rest, "/"));)
        if (*part)
            root = node_list(root) < 0 ? NULL : node_child(root, part);
    return (struct node *)root;
}
