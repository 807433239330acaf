#include "fs/tree/base.h"

#include "base/io.h"

static struct blob_dir *locate_in_front(struct blob_dir *base, const char *path,
                                        const struct node **front)
{
    const struct node *dir = base->parts->front;
    while (*path) {
        char name[NAME_MAX + 1];
        size_t length = strcspn(path + 1, "/");
        format_into(name, sizeof name, "%.*s", (int)length, path + 1);
        const struct node *child = node_child(dir, name);
        if (!child)
            return node_is_dir(dir) && !dir->opaque ? base : NULL;
        if (S_ISCHR(child->mode))
            return NULL;
        dir = child;
        path += length + 1;
    }
    *front = dir;
    return base;
}

struct blob_dir *base_locate(struct blob_dir *base, const char **path, const struct node **front)
{
    *front = NULL;
    if (!base)
        return NULL;
    if (!base->parts)
        return path_below_any(*path, &base->hidden) ? NULL : base;
    for (size_t i = 0; i < base->parts->nested_count; i++) {
        const char *rest = path_below(*path, base->parts->nested[i].path);
        if (rest)
            return *path = rest, base->parts->nested[i].blob_dir;
    }
    return locate_in_front(base, *path, front);
}

int base_entry(struct blob_dir *base, const char *path, struct node **ret)
{
    const char *name = *path ? strrchr(path, '/') + 1 : ".";
    const struct node *front;
    base = base_locate(base, &path, &front);
    if (front) {
        *ret = node_copy(front, name);
        (*ret)->opaque = false;
        return 0;
    }
    auto_fd int parent = base ? open_parent_in_root(base->dir, path, O_PATH) : -ENOENT;
    if (parent == -ENOENT || parent == -ENOTDIR || parent == -ELOOP)
        return *ret = node_new(name, 0), 0;
    TRY(parent);
    auto_node struct node *node = NULL;
    TRY(node_load(parent, *path ? name : ".", &node));
    if (node->unread)
        node_refer(node, base, path);
    *ret = *path ? node_hold(node) : node_copy(node, name);
    return 0;
}

bool base_has(struct blob_dir *base, const char *path)
{
    const struct node *front;
    base = base_locate(base, &path, &front);
    auto_fd int fd = base && !front ? open_in_root(base->dir, path, O_PATH) : -ENOENT;
    return front || fd != -ENOENT;
}
