#include "fs/tree/tree.h"

#include "base/io.h"
#include "fs/tree/base.h"
#include "fs/tree/paths.h"
#include "fs/tree/versions.h"

int tree_entry(struct blob_dir *base, const struct node *tree, const char *path, struct node **ret)
{
    auto_free char *parts = copy_string(path);
    bool hides_base = false;
    for (char *rest = parts, *part; tree && (part = strsep(&rest, "/"));) {
        if (!*part)
            continue;
        TRY(node_list(tree));
        hides_base |= !node_is_dir(tree) || tree->opaque;
        tree = node_child(tree, part);
    }
    if (!tree && !hides_base)
        return base_entry(base, path, ret);
    *ret = tree ? node_hold(tree) : node_new(strrchr(path, '/') + 1, 0);
    return 0;
}

/* A directory with the attributes of one node, and what the other held. */
static struct node *dir_like(const struct node *attributes, const struct node *old)
{
    struct node *dir = node_copy(attributes, old->name);
    dir->opaque = old->opaque || !node_is_dir(old);
    node_share_children(dir, old);
    return dir;
}

/* The directory at `path`, in a version that nobody else has and that may be changed in place. */
static int own_dir(struct blob_dir *base, struct node **tree, const char *path, struct node **ret)
{
    struct node *parent = NULL;
    if (*path) {
        auto_free char *above = path_parent(path);
        TRY(own_dir(base, tree, above, &parent));
    }
    *ret = parent ? node_child(parent, strrchr(path, '/') + 1) : *tree;
    if (node_is_dir(*ret) && (*ret)->references == 1 && !(*ret)->place)
        return node_list(*ret);
    auto_node struct node *old = NULL;
    TRY(tree_entry(base, *tree, path, &old));
    TRY(node_list(old));
    auto_node struct node *fresh = node_new("", S_IFDIR | 0755);
    *ret = dir_like(node_is_dir(old) ? old : fresh, old);
    if (parent)
        return node_put(parent, old->name, *ret), 0;
    node_drop(*tree);
    *tree = *ret;
    return 0;
}

int tree_put(struct blob_dir *base, struct node **tree, const char *path, const struct node *node)
{
    auto_node struct node *old = NULL;
    struct node *parent = NULL;
    if (!*path)
        return 0;
    if (node_is_dir(node) || !node->mode) {
        TRY(tree_entry(base, *tree, path, &old));
        TRY(node_list(old));
    }
    if (!node->mode && !old->mode)
        return 0;
    auto_free char *above = path_parent(path);
    TRY(own_dir(base, tree, above, &parent));
    node_put(parent, node->name, node_is_dir(node) ? dir_like(node, old) : node_hold(node));
    return 0;
}

struct tree_view view_of_state(const struct volume_set *volumes, const struct file_state *state)
{
    struct tree_view view = {.volumes = volumes};
    for (size_t i = 0; i < volumes->count; i++) {
        view.bases[i] = volumes->bases[i].blob_dir;
        view.trees[i] = state->trees[i];
    }
    return view;
}

struct node *view_entry(const struct tree_view *view, const char *dir, const char *name)
{
    auto_free char *path = path_resolve(dir, name);
    const char *rest;
    size_t volume = volume_of(view->volumes, path, &rest);
    struct node *node = NULL;
    if (view->volumes->bases[volume].is_snapshot &&
        tree_entry(view->bases[volume], view->trees[volume], rest, &node) == 0)
        return node;
    return node_new("", 0);
}

bool view_read(const struct tree_view *view, const char *dir, const char *name, off_t most,
               buffer *content)
{
    auto_node struct node *node = view_entry(view, dir, name);
    return S_ISREG(node->mode) && node->size <= most && version_read(node, content) == 0;
}
