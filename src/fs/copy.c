#include "fs/copy.h"

#include <search.h>
#include <sys/xattr.h>

#include "base/io.h"
#include "fs/entry.h"

/* A directory on its way from one state to another. */
struct level {
    const char *path;
    int dir, depth;
    int base; /* opened on first use */
    const struct node *from, *to;
    bool from_hides_base, to_hides_base;
    bool is_new, touched;
};

struct first_link {
    uint64_t group;
    char path[];
};

enum { UNOPENED = INT_MIN };

static int copy_dir(struct copy *copy, struct level *level);

static int by_group(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(uint64_t));
}

/* The base's directory at this level, or -ENOENT. */
static int base_dir(const struct copy *copy, struct level *level)
{
    if (level->base == UNOPENED) {
        int fd = copy->base < 0 ? -ENOENT : open_in_root(copy->base, level->path, O_DIRECTORY);
        level->base = fd == -ENOTDIR || fd == -ELOOP ? -ENOENT : fd;
    }
    return level->base;
}

static bool is_skipped(const struct copy *copy, int dir, const struct node *node)
{
    struct stat status;
    if (S_ISCHR(node->mode) || S_ISBLK(node->mode))
        return true;
    return copy->skip && node_is_dir(node) && fstatat(dir, node->name, &status, 0) == 0 &&
           status.st_dev == copy->skip->st_dev && status.st_ino == copy->skip->st_ino;
}

static int resolve(const struct copy *copy, struct level *level, const char *name,
                   const struct node *node, bool hides_base, struct node **ret)
{
    int base = node || hides_base ? -ENOENT : base_dir(copy, level);
    if (base == -ENOENT) {
        *ret = node ? node_hold(node) : node_new(name, 0);
        return 0;
    }
    TRY(base);
    TRY(node_load(base, name, ret));
    if (is_skipped(copy, base, *ret))
        (*ret)->mode = 0;
    return 0;
}

/* Returns 1 if an earlier name of the inode was there to link to. */
static int link_to_first(struct copy *copy, int dir, const char *path, const struct node *node)
{
    struct first_link **first = tfind(&node->link_group, &copy->links, by_group);
    if (!first) {
        size_t size = strlen(path) + 1;
        struct first_link *added = allocate(1, sizeof *added + size);
        added->group = node->link_group;
        memcpy(added->path, path, size);
        must(tsearch(added, &copy->links, by_group));
        return 0;
    }
    if (linkat(copy->destination, (*first)->path + 1, dir, node->name, 0) < 0)
        return fail_errno("link to %s", (*first)->path + 1);
    return 1;
}

static int remove_old(struct copy *copy, struct level *level, const struct node *from)
{
    level->touched = true;
    copy->replaced |= from->mode != 0;
    return from->mode ? remove_tree(level->dir, from->name) : 0;
}

static int copy_leaf(struct copy *copy, struct level *level, const char *path,
                     const struct node *from, const struct node *to)
{
    auto_fd int source = -1;
    if (to->unread)
        TRY(source = open_at(base_dir(copy, level), to->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
    bool same_kind = (from->mode & S_IFMT) == (to->mode & S_IFMT);
    if (same_kind && !from->link_group && !to->link_group && !S_ISLNK(to->mode)) {
        int result = S_ISREG(to->mode) ? entry_overwrite(level->dir, from, to, source) : 0;
        if (result != -ETXTBSY)
            return result < 0 ? result : entry_finish(level->dir, from, to);
    }
    TRY(remove_old(copy, level, from));
    int linked = to->link_group ? link_to_first(copy, level->dir, path, to) : 0;
    if (linked)
        return linked;
    TRY(entry_create(level->dir, to, source));
    return entry_finish(level->dir, NULL, to);
}

static int copy_subdir(struct copy *copy, struct level *parent, const char *path,
                       const struct node *from, const struct node *to)
{
    bool is_new = !node_is_dir(from);
    if (is_new)
        TRY(remove_old(copy, parent, from));
    auto_fd int dir = is_new ? make_dir(parent->dir, to->name) : open_dir(parent->dir, to->name);
    TRY(dir);
    if (copy->layer_prefix && to->opaque &&
        fsetxattr(dir, SHORT_TEXT("%sopaque", copy->layer_prefix), "y", 1, 0) < 0)
        return fail_errno("mark %s opaque", path + 1);
    struct level level = {
        .path = path,
        .dir = dir,
        .depth = parent->depth + 1,
        .from = from,
        .to = to,
        .from_hides_base = is_new || parent->from_hides_base || from->opaque,
        .to_hides_base = parent->to_hides_base || to->opaque,
        .is_new = is_new,
    };
    return copy_dir(copy, &level);
}

static int copy_name(struct copy *copy, struct level *level, const char *name,
                     const struct node *from_node, const struct node *to_node)
{
    auto_node struct node *from = NULL;
    auto_node struct node *to = NULL;
    auto_free char *path = format_string("%s/%s", level->path, name);
    int result = resolve(copy, level, name, from_node, level->from_hides_base, &from);
    if (result >= 0)
        result = resolve(copy, level, name, to_node, level->to_hides_base, &to);
    if (result < 0)
        return fail_context(result, "%s", path + 1);
    if (node_is_dir(to))
        return copy_subdir(copy, level, path, from, to);
    if (to->mode)
        result = copy_leaf(copy, level, path, from, to);
    else if (copy->layer_prefix)
        result = mknodat(level->dir, name, S_IFCHR, 0) < 0 ? fail_errno("make a whiteout") : 0;
    else if (from->mode)
        result = remove_old(copy, level, from);
    return result < 0 ? fail_context(result, "%s", path + 1) : 0;
}

/* Where only one side shows the base, the base's names differ too. */
static int copy_base_names(struct copy *copy, struct level *level)
{
    if (level->from_hides_base == level->to_hides_base || base_dir(copy, level) == -ENOENT)
        return 0;
    TRY(level->base);
    auto_strings string_list names = {0};
    TRY(list_dir(level->base, &names));
    vec_each(name, &names)
        if (!node_child(level->from, *name) && !node_child(level->to, *name))
            TRY(copy_name(copy, level, *name, NULL, NULL));
    return 0;
}

static int copy_children(struct copy *copy, struct level *level)
{
    bool same_view = level->from_hides_base == level->to_hides_base;
    for (size_t i = 0, j = 0; i < level->from->children.count || j < level->to->children.count;) {
        const struct node *from = i < level->from->children.count ? level->from->children.at[i] : 0;
        const struct node *to = j < level->to->children.count ? level->to->children.at[j] : 0;
        int order = from == to ? 0 : !from ? 1 : !to ? -1 : strcmp(from->name, to->name);
        i += order <= 0;
        j += order >= 0;
        if (from != to || (!same_view && node_is_dir(to)))
            TRY(copy_name(copy, level, order <= 0 ? from->name : to->name, order <= 0 ? from : NULL,
                          order >= 0 ? to : NULL));
    }
    return copy_base_names(copy, level);
}

static int copy_dir(struct copy *copy, struct level *level)
{
    if (level->depth > TREE_DEPTH_MAX)
        return fail(-ELOOP, "directories are nested more than %d deep", TREE_DEPTH_MAX);
    level->base = UNOPENED;
    int result = copy_children(copy, level);
    close_fd(&level->base);
    TRY(result);
    if (!level->is_new && !level->touched && node_same_attributes(level->from, level->to))
        return 0;
    auto_node struct node *self = node_copy(level->to, ".");
    result = entry_finish(level->dir, level->is_new ? NULL : level->from, self);
    return result < 0 ? fail_context(result, "%s/", level->path) : 0;
}

static int copy_root(struct copy *copy, const struct node *from, const struct node *to)
{
    auto_node struct node *base = NULL;
    if (!from || !to)
        TRY(node_load(copy->base, ".", &base));
    struct level root = {
        .path = "",
        .dir = copy->destination,
        .from = from ? from : base,
        .to = to ? to : base,
        .from_hides_base = from && !from->mode,
        .is_new = from && !from->mode,
    };
    int result = copy_dir(copy, &root);
    tdestroy(copy->links, free);
    copy->links = NULL;
    return result;
}

int copy_tree(struct copy *copy, const struct node *from, const struct node *to)
{
    return from == to ? 0 : copy_root(copy, from, to);
}

int copy_into_empty(struct copy *copy, const struct node *to)
{
    auto_node struct node *nothing = node_new(".", 0);
    return copy_root(copy, nothing, to);
}
