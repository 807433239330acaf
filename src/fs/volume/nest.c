#include "fs/volume/nest.h"

#include <sys/xattr.h>

#include "base/io.h"
#include "fs/copy/entry.h"
#include "store/hash.h"

static const char *within_home(const struct volume_set *volumes, const char *path)
{
    return path_below(path, volumes->bases[HOME_VOLUME].path);
}

static int make_dirs(int layer, int hosts, char *rest)
{
    auto_node struct node *node = NULL;
    const char *name = strsep(&rest, "/");
    auto_fd int dir = make_dir(layer, name);
    TRY(dir);
    /* The host's own version of the workspace must not show through. */
    if (!rest)
        return fsetxattr(dir, SHORT_TEXT("%sopaque", overlay_xattr_prefix()), "y", 1, 0) < 0
                   ? fail_errno("mark the snapshot opaque")
                   : take_fd(&dir);
    auto_fd int below = open_dir(hosts, name);
    auto_fd int last = make_dirs(dir, below, rest);
    TRY(last);
    if (below >= 0 && node_load(hosts, name, &node) == 0)
        TRY(entry_finish(layer, NULL, node));
    else
        fchmod(dir, 0755);
    return take_fd(&last);
}

int nest_make_dirs(const struct volume_set *volumes, int layer, const char *path)
{
    if (!volumes->nests)
        return open_dir(layer, ".");
    auto_free char *parts = copy_string(within_home(volumes, path) + 1);
    return make_dirs(layer, volumes->bases[HOME_VOLUME].blob_dir->dir, parts);
}

int nest_open_snapshot(const struct volume_set *volumes, int layer, const char *path)
{
    return open_in_root(layer, volumes->nests ? within_home(volumes, path) : "", O_DIRECTORY);
}

uint64_t nest_hash_dirs(const struct volume_set *volumes, const char *path)
{
    auto_free char *parts = copy_string(within_home(volumes, path) + 1);
    uint64_t hash = checksum(parts, strlen(parts), 0);
    auto_fd int dir = open_dir(volumes->bases[HOME_VOLUME].blob_dir->dir, ".");
    for (char *rest = parts, *name; (name = strsep(&rest, "/")) && rest;) {
        auto_node struct node *node = NULL;
        auto_fd int above = dir;
        if ((dir = open_dir(above, name)) < 0 || node_load(above, name, &node) < 0)
            break;
        uint32_t facts[] = {node->mode, node->uid, node->gid};
        hash = checksum(node->xattrs.at, node->xattrs.count, checksum(facts, sizeof facts, hash));
    }
    return hash;
}

static struct node *renamed(const struct node *dir, const char *name)
{
    struct node *copy = node_copy(dir, name);
    node_list(dir);
    node_share_children(copy, dir);
    return copy;
}

/* A copy of `dir` with `tree` at `path`. `layer` has the directories that it lacks. */
static int put(const struct node *dir, int layer, const char *path, const struct node *tree,
               struct node **ret)
{
    auto_free char *name = must(strndup(path + 1, strcspn(path + 1, "/")));
    const char *rest = path + 1 + strlen(name);
    struct node *child = NULL;
    if (*rest) {
        auto_node struct node *old = node_hold(node_child(dir, name));
        auto_fd int below = open_dir(layer, name);
        if (!node_is_dir(old)) {
            node_release(&old);
            TRY(below < 0 ? below : node_load(layer, name, &old));
        }
        TRY(put(old, below, rest, tree, &child));
    }
    *ret = renamed(dir, dir->name);
    node_put(*ret, name, *rest ? child : renamed(tree, name));
    return 0;
}

int nest_add(const struct volume_set *volumes, size_t volume, int layer, struct file_state *state)
{
    auto_node struct node *home = node_hold(state->trees[HOME_VOLUME]);
    struct node *whole = NULL;
    if (!home)
        TRY(node_load(volumes->bases[HOME_VOLUME].blob_dir->dir, ".", &home));
    if (!state->trees[volume])
        TRY(node_load(volumes->bases[volume].blob_dir->dir, ".", &state->trees[volume]));
    TRY(put(home, layer, within_home(volumes, volumes->bases[volume].path), state->trees[volume],
            &whole));
    node_drop(state->trees[HOME_VOLUME]);
    state->trees[HOME_VOLUME] = whole;
    return 0;
}

/* What home's tree has in a volume's place: an empty directory if that was taken away. */
static struct node *part_of_home(const struct volume_set *volumes, size_t volume,
                                 const struct file_state *state)
{
    const struct node *part =
        node_find(state->trees[HOME_VOLUME], within_home(volumes, volumes->bases[volume].path));
    if (node_is_dir(part))
        return node_list(part), node_hold(part);
    struct node *empty = node_new(".", S_IFDIR | 0755);
    empty->opaque = true;
    return empty;
}

static bool is_same_dir(const struct node *a, const struct node *b)
{
    return a && a->opaque == b->opaque && a->unread == b->unread && node_same_attributes(a, b) &&
           a->children.count == b->children.count &&
           (!a->children.count ||
            memcmp(a->children.at, b->children.at, a->children.count * sizeof(void *)) == 0);
}

void nest_take_trees(const struct volume_set *volumes, struct file_state *state)
{
    for (size_t i = volumes->mounted; i < volumes->count; i++) {
        auto_node struct node *part = part_of_home(volumes, i, state);
        if (is_same_dir(state->trees[i], part))
            continue;
        node_drop(state->trees[i]);
        state->trees[i] = renamed(part, ".");
    }
}

int nest_put_trees(const struct volume_set *volumes, struct file_state *state)
{
    for (size_t i = volumes->mounted; i < volumes->count; i++) {
        auto_node struct node *part = part_of_home(volumes, i, state);
        if (is_same_dir(state->trees[i], part))
            continue;
        auto_fd int layer = blob_dir_find(volumes->dir, volumes->bases[i].blob_dir->name);
        TRY(nest_add(volumes, i, layer, state));
    }
    return 0;
}
