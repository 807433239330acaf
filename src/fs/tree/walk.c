#include "fs/tree/walk.h"

#include "base/io.h"
#include "fs/tree/base.h"
#include "fs/tree/content.h"

enum { UNOPENED = INT_MIN };

/* The base's directory for this pair, or -ENOENT. */
static int base_dir(const struct walk *walk, struct pair *pair)
{
    if (pair->base == UNOPENED) {
        const char *path = pair->path;
        const struct node *front;
        const struct blob_dir *base = base_locate(walk->base, &path, &front);
        int fd = base ? open_in_root(base->dir, path, O_DIRECTORY) : -ENOENT;
        pair->base = fd == -ENOTDIR || fd == -ELOOP ? -ENOENT : fd;
    }
    return pair->base;
}

bool walk_skips(const struct walk *walk, const struct stat *status)
{
    return S_ISCHR(status->st_mode) || S_ISBLK(status->st_mode) ||
           (walk->skip && status->st_dev == walk->skip->st_dev &&
            status->st_ino == walk->skip->st_ino);
}

static bool is_skipped(const struct walk *walk, int dir, const struct node *node)
{
    struct stat status = {.st_mode = node->mode};
    if (walk->skip && node_is_dir(node))
        fstatat(dir, node->name, &status, 0);
    return walk_skips(walk, &status);
}

static int resolve(const struct walk *walk, struct pair *parent, const char *path,
                   const struct node *node, bool hides_base, struct node **ret)
{
    const char *name = strrchr(path, '/') + 1, *within = path;
    const struct node *front = NULL;
    struct blob_dir *blob_dir =
        node || hides_base ? NULL : base_locate(walk->base, &within, &front);
    if (front || (blob_dir && !*within))
        return base_entry(walk->base, path, ret);
    int base = blob_dir ? base_dir(walk, parent) : -ENOENT;
    if (base == -ENOENT) {
        *ret = node ? node_hold(node) : node_new(name, 0);
        return 0;
    }
    int result = base < 0 ? base : node_load(base, name, ret);
    if (result < 0)
        return fail_context(result, "%s", path + 1);
    if (is_skipped(walk, base, *ret))
        (*ret)->mode = 0;
    else if ((*ret)->unread)
        node_refer(*ret, blob_dir, within);
    return 0;
}

static int visit(struct walk *walk, struct pair *pair)
{
    const struct pair *parent = pair->parent;
    pair->base = UNOPENED;
    pair->depth = parent ? parent->depth + 1 : 0;
    pair->from_hides_base =
        (parent && parent->from_hides_base) || !node_is_dir(pair->from) || pair->from->opaque;
    pair->to_hides_base =
        (parent && parent->to_hides_base) || !node_is_dir(pair->to) || pair->to->opaque;
    walk->cost += entry_cost(pair->to->size);
    if (walk->budget && walk->cost > walk->budget)
        return fail(-E2BIG, "the change is large");
    if (pair->depth > TREE_DEPTH_MAX)
        return fail(-ELOOP, "directories are nested more than %d deep", TREE_DEPTH_MAX);
    int result = walk->visit(walk, pair);
    close_fd(&pair->base);
    return result;
}

static int visit_name(struct walk *walk, struct pair *parent, const char *name,
                      const struct node *from_node, const struct node *to_node)
{
    auto_node struct node *from = NULL;
    auto_node struct node *to = NULL;
    auto_free char *path = format_string("%s/%s", parent->path, name);
    TRY(resolve(walk, parent, path, from_node, parent->from_hides_base, &from));
    TRY(resolve(walk, parent, path, to_node, parent->to_hides_base, &to));
    if (!from->mode && !to->mode)
        return 0;
    return visit(walk, &(struct pair){.parent = parent, .path = path, .from = from, .to = to});
}

/* Where only one side shows the base, the base's names differ too. */
static int visit_base_names(struct walk *walk, struct pair *pair)
{
    if (pair->from_hides_base == pair->to_hides_base || base_dir(walk, pair) == -ENOENT)
        return 0;
    auto_strings string_list names = {0};
    int result = pair->base < 0 ? pair->base
                                : (pair->only_dirs ? list_subdirs : list_dir)(pair->base, &names);
    TRY(result);
    vec_each(name, &names)
        if (!node_child(pair->from, *name) && !node_child(pair->to, *name))
            TRY(visit_name(walk, pair, *name, NULL, NULL));
    return 0;
}

static int visit_first_name(struct walk *walk, struct pair *pair, const char *path)
{
    auto_free char *name = must(strndup(path + 1, strcspn(path + 1, "/")));
    return visit_name(walk, pair, name, node_child(pair->from, name), node_child(pair->to, name));
}

int walk_children(struct walk *walk, struct pair *pair)
{
    bool same_view = pair->from_hides_base == pair->to_hides_base;
    TRY(node_list(pair->from));
    TRY(node_list(pair->to));
    const char *ahead = walk->only ? path_below(walk->only, pair->path) : NULL;
    if (ahead && *ahead)
        return visit_first_name(walk, pair, ahead);
    for (size_t i = 0, j = 0; i < pair->from->children.count || j < pair->to->children.count;) {
        const struct node *from = i < pair->from->children.count ? pair->from->children.at[i] : 0;
        const struct node *to = j < pair->to->children.count ? pair->to->children.at[j] : 0;
        int order = from == to ? 0 : !from ? 1 : !to ? -1 : strcmp(from->name, to->name);
        i += order <= 0;
        j += order >= 0;
        if (from != to || (!same_view && node_is_dir(to)))
            TRY(visit_name(walk, pair, order <= 0 ? from->name : to->name, order <= 0 ? from : NULL,
                           order >= 0 ? to : NULL));
    }
    return visit_base_names(walk, pair);
}

int walk_trees(struct walk *walk, const struct node *from, const struct node *to)
{
    if (from == to)
        return 0;
    auto_node struct node *base = NULL;
    if (!from || !to)
        TRY(walk->base ? base_entry(walk->base, "", &base) : (base = node_new(".", 0), 0));
    return visit(walk,
                 &(struct pair){.path = "", .from = from ? from : base, .to = to ? to : base});
}

uint64_t change_cost(struct blob_dir *base, const struct node *from, const struct node *to,
                     uint64_t limit)
{
    struct walk walk = {.base = base, .visit = walk_children, .budget = limit + 1};
    walk_trees(&walk, from, to);
    return walk.cost;
}

struct count {
    uint64_t names, limit;
    int depth;
};

static int count_name(void *context, int parent, const struct dirent64 *entry)
{
    struct count *count = context;
    if (++count->names > count->limit)
        return -E2BIG;
    auto_fd int dir =
        may_be_dir(entry) && count->depth < TREE_DEPTH_MAX ? open_dir(parent, entry->d_name) : -1;
    count->depth++;
    if (dir >= 0)
        each_name(dir, count_name, count);
    count->depth--;
    return 0;
}

uint64_t dir_cost(int dir, uint64_t limit)
{
    struct count count = {.limit = limit};
    auto_fd int own = open_dir(dir, ".");
    each_name(own, count_name, &count);
    return count.names;
}

static int load(struct blob_dir *blob_dir, int parent, const char *path, int depth,
                struct node **ret)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    if (depth > TREE_DEPTH_MAX)
        return fail(-ELOOP, "directories are nested more than %d deep", TREE_DEPTH_MAX);
    TRY(node_load(parent, name, ret));
    if ((*ret)->unread)
        node_refer(*ret, blob_dir, path);
    if (!node_is_dir(*ret))
        return 0;
    auto_fd int dir = open_dir(parent, name);
    auto_strings string_list names = {0};
    TRY(dir);
    TRY(list_dir(dir, &names));
    vec_each(each, &names) {
        auto_free char *below = format_string("%s/%s", path, *each);
        auto_node struct node *child = NULL;
        TRY(load(blob_dir, dir, below, depth + 1, &child));
        if (child->mode && !S_ISCHR(child->mode) && !S_ISBLK(child->mode))
            node_put(*ret, *each, node_hold(child));
    }
    return 0;
}

int tree_load(struct blob_dir *blob_dir, const char *path, const char *name, struct node **ret)
{
    auto_fd int parent = open_parent_in_root(blob_dir->dir, path, O_PATH);
    auto_node struct node *node = NULL;
    TRY(parent);
    TRY(load(blob_dir, parent, path, 0, &node));
    *ret = node_copy(node, name);
    node_share_children(*ret, node);
    return 0;
}

struct extractor {
    struct walk walk;
    const char *name;
    struct node *top, *dir;
};

static int extract(struct walk *walk, struct pair *pair)
{
    struct extractor *extractor = (struct extractor *)walk;
    struct node *above = extractor->dir;
    if (!path_below(pair->path, walk->only))
        return walk_children(walk, pair);
    if (pair->to->unread)
        return fail(-EIO, "%s was not saved", pair->path + 1);
    struct node *node = node_copy(pair->to, above ? pair->to->name : extractor->name);
    node->opaque = false;
    if (above)
        node_put(above, node->name, node);
    else
        extractor->top = node;
    extractor->dir = node;
    int result = node_is_dir(node) ? walk_children(walk, pair) : 0;
    extractor->dir = above;
    return result;
}

int tree_extract(struct blob_dir *base, const struct node *tree, const char *path, const char *name,
                 struct node **ret)
{
    auto_node struct node *nothing = node_new(".", 0);
    struct extractor extractor = {{.base = base, .only = path, .visit = extract}, .name = name};
    int result = walk_trees(&extractor.walk, nothing, tree);
    auto_node struct node *top = extractor.top;
    TRY(result);
    *ret = node_hold(top);
    return top ? 0 : fail(-ENOENT, "%s was not saved", path + 1);
}
