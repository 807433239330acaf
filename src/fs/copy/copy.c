#include "fs/copy/copy.h"

#include <search.h>
#include <sys/xattr.h>

#include "base/io.h"
#include "fs/copy/entry.h"
#include "fs/tree/content.h"

static int remove_old(struct copy *copy, struct pair *pair)
{
    pair->parent->touched = true;
    if (!pair->from->mode || copy->layer_prefix)
        return 0;
    if (copy->keep_dirs && node_is_dir(pair->from))
        return fail(-EISDIR, "a directory is in the way");
    copy->replaced = true;
    return remove_tree(pair->parent->dir, pair->from->name);
}

/* Returns 1 if the entry has to be made anew. */
static int update_in_place(const struct copy *copy, const struct pair *pair)
{
    const struct node *from = pair->from, *to = pair->to;
    if (copy->layer_prefix || (from->mode & S_IFMT) != (to->mode & S_IFMT) || from->link_group ||
        to->link_group || S_ISLNK(to->mode))
        return 1;
    if (S_ISREG(to->mode) && !content_same(from, to)) {
        /* O_TRUNC would drop the private pages of processes that map the file. */
        auto_fd int fd = open_at(pair->parent->dir, to->name, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
        if (fd == -ETXTBSY)
            return 1;
        TRY(fd);
        TRY(content_overwrite(fd, from, to));
    }
    return entry_finish(pair->parent->dir, from, to);
}

/* Links to one, as overlayfs makes them, are quicker than an inode for each. */
static int make_whiteout(struct copy *copy, const struct pair *pair)
{
    const char *first = link_first(&copy->links, UINT64_MAX, pair->path + 1),
               *name = pair->to->name;
    if (first && linkat(copy->destination, first, pair->parent->dir, name, 0) == 0)
        return 0;
    return mknodat(pair->parent->dir, name, S_IFCHR, 0) < 0 ? fail_errno("make a whiteout") : 0;
}

/* The first worker to finish a file of a link group leaves a link to it for the others. */
static int link_across(struct copy *copy, int dir, const struct node *to)
{
    const char *group = SHORT_TEXT("%lx", to->link_group);
    if (linkat(dir, to->name, copy->groups, group, 0) == 0)
        return 0;
    copy->linked = true;
    if (errno != EEXIST || unlinkat(dir, to->name, 0) < 0 ||
        linkat(copy->groups, group, dir, to->name, 0) < 0)
        return fail_errno("make a hard link");
    return 0;
}

static int create_leaf(const struct copy *copy, const struct pair *pair)
{
    const struct node *to = pair->to;
    auto_fd int source = -1;
    if (copy->witness && S_ISREG(to->mode)) {
        TRY(source = open_at(pair->parent->base, to->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
        copy->witness->before_read(copy->witness, source, pair);
    }
    TRY(entry_create_from(pair->parent->dir, to, source));
    return entry_finish(pair->parent->dir, NULL, to);
}

static int copy_leaf(struct copy *copy, struct pair *pair)
{
    int dir = pair->parent->dir;
    const struct node *to = pair->to;
    if (to->mode ? S_ISCHR(to->mode) : copy->layer_prefix != NULL)
        return make_whiteout(copy, pair);
    int result = update_in_place(copy, pair);
    if (result <= 0)
        return result;
    TRY(remove_old(copy, pair));
    if (!to->mode)
        return 0;
    const char *first = link_first(&copy->links, to->link_group, pair->path + 1);
    copy->linked |= first != NULL;
    if (first)
        return linkat(copy->destination, first, dir, to->name, 0) ? fail_errno("link to %s", first)
                                                                  : 0;
    copy->bytes += (uint64_t)to->size;
    TRY(create_leaf(copy, pair));
    return copy->workers && to->link_group ? link_across(copy, dir, to) : 0;
}

static int open_subdir(struct copy *copy, struct pair *pair, bool is_new)
{
    if (!pair->parent) {
        pair->only_dirs = copy->is_helper;
        return open_dir(copy->destination, ".");
    }
    if (!is_new)
        return open_dir(pair->parent->dir, pair->to->name);
    TRY(remove_old(copy, pair));
    pair->only_dirs =
        copy->workers && mkdirat(pair->parent->dir, pair->to->name, 0700) < 0 && errno == EEXIST;
    auto_fd int dir = make_dir(pair->parent->dir, pair->to->name);
    TRY(dir);
    /* One mark in place of a whiteout for each name of the base. */
    if (copy->layer_prefix && pair->to_hides_base && !pair->from_hides_base) {
        static const struct node nothing;
        if (fsetxattr(dir, SHORT_TEXT("%sopaque", copy->layer_prefix), "y", 1, 0) < 0)
            return fail_errno("mark it opaque");
        pair->from = &nothing;
        pair->from_hides_base = true;
    }
    return take_fd(&dir);
}

static int fail_at_path(const struct pair *pair, int result)
{
    return result < 0 ? fail_context(result, "%s", *pair->path ? pair->path + 1 : ".") : result;
}

static int copy_dir(struct copy *copy, struct pair *pair)
{
    bool is_new = copy->layer_prefix || !node_is_dir(pair->from);
    auto_fd int dir = pair->dir = fail_at_path(pair, open_subdir(copy, pair, is_new));
    TRY(dir);
    TRY(walk_children(&copy->walk, pair));
    if (!is_new && !pair->touched && node_same_attributes(pair->from, pair->to))
        return 0;
    if (pair->only_dirs || (copy->keep_dirs && !pair->parent))
        return 0;
    auto_node struct node *self = node_copy(pair->to, ".");
    return fail_at_path(pair, entry_finish(dir, is_new ? NULL : pair->from, self));
}

static int visit(struct walk *walk, struct pair *pair)
{
    struct copy *copy = (struct copy *)walk;
    bool is_leaf = pair->parent && !node_is_dir(pair->to);
    if (is_leaf && pair->parent->only_dirs)
        return 0;
    uint64_t done = copy->workers && is_leaf ? copy->workers->files++ : 0;
    if (done && copy->progress)
        copy->progress->done = done;
    progress_step(copy->progress);
    return is_leaf ? fail_at_path(pair, copy_leaf(copy, pair)) : copy_dir(copy, pair);
}

int copy_tree(struct copy *copy, const struct node *from, const struct node *to)
{
    copy->walk.visit = visit;
    int result = walk_trees(&copy->walk, from, to);
    tdestroy(copy->links, free);
    copy->links = NULL;
    return result;
}

int copy_into_empty(struct copy *copy, const struct node *to)
{
    auto_node struct node *nothing = node_new(".", 0);
    return copy_tree(copy, nothing, to);
}
