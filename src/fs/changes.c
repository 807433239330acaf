#include "fs/changes.h"

#include <stdio.h>

#include "base/io.h"
#include "fs/content.h"
#include "fs/entry.h"
#include "fs/walk.h"

/* The file "changes-1" has one of these and a NUL-terminated path for each change. Change N's
 * versions are the entries N-old and N-new, which their owner can always read. */
#define LIST "changes-1"
struct record {
    uint64_t parent, link_groups[2];
    uint32_t modes[2];
};

static const char *const sides[] = {"old", "new"};

void changes_free(change_list *changes)
{
    vec_each(change, changes) {
        free(change->path);
        node_drop(change->old);
        node_drop(change->new);
    }
    vec_free(changes);
}

void changes_add(change_list *changes, const char *path, const struct node *old,
                 const struct node *new, size_t parent)
{
    vec_push(changes, (struct change){copy_string(path), node_hold(old), node_hold(new), parent});
}

struct collector {
    struct walk walk;
    change_list *changes;
    const char *prefix;
    bool with_git;
    size_t parent;
};

static int collect(struct walk *walk, struct pair *pair)
{
    struct collector *collector = (struct collector *)walk;
    const struct node *from = pair->from, *to = pair->to;
    if (!collector->with_git && strcasecmp(to->name, ".git") == 0)
        return 0;
    if (S_ISREG(to->mode) && from->link_group == to->link_group && node_same_attributes(from, to) &&
        content_same(from, to))
        return 0;
    auto_free char *path = format_string("%s%s", collector->prefix, pair->path);
    size_t parent = collector->parent;
    collector->parent = collector->changes->count;
    changes_add(collector->changes, path, from, to, parent);
    int result = walk_children(walk, pair);
    collector->parent = parent;
    return result;
}

int changes_collect(change_list *changes, struct stash *base, const char *prefix,
                    const struct node *from, const struct node *to, bool with_git)
{
    struct collector collector = {
        {.base = base, .visit = collect}, changes, prefix, with_git, NO_PARENT};
    return walk_trees(&collector.walk, from, to);
}

static struct node *accept_one(const struct change *change, bool accepted)
{
    const struct node *chosen = accepted ? change->new : change->old;
    if (!node_is_dir(chosen))
        return node_hold(chosen);
    struct node *dir = node_copy(chosen, chosen->name);
    dir->opaque = change->old->opaque || !node_is_dir(change->old);
    node_share_children(dir, change->old);
    return dir;
}

struct node *changes_accept(const change_list *changes, size_t root, const char *accepted)
{
    /* For each change, its directory in the new tree, if it is one. */
    auto_free struct node **dirs = allocate(changes->count, sizeof(struct node *));
    dirs[root] = accept_one(&changes->at[root], accepted[root]);
    for (size_t i = root + 1; i < changes->count && changes->at[i].parent != NO_PARENT; i++) {
        struct node *parent = dirs[changes->at[i].parent];
        if (!parent)
            continue;
        struct node *node = accept_one(&changes->at[i], accepted[i]);
        dirs[i] = node_is_dir(node) ? node : NULL;
        node_put(parent, node->name, node);
    }
    return dirs[root];
}

static int write_side(int dir, size_t index, int side, const struct node *node)
{
    if (!node->mode)
        return 0;
    auto_node struct node *entry = node_copy(node, SHORT_TEXT("%zu-%s", index, sides[side]));
    entry->mode = (node->mode & S_IFMT) | (node_is_dir(node) ? 0700 : 0600);
    if (node_is_dir(node) && mkdirat(dir, entry->name, 0700) < 0)
        return fail_errno("make a directory");
    if (!node_is_dir(node))
        TRY(entry_create(dir, entry));
    return entry_finish(dir, NULL, entry);
}

int changes_write(const change_list *changes, int dir)
{
    auto_vec buffer list = {0};
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = &changes->at[i];
        struct record record = {change->parent,
                                {change->old->link_group, change->new->link_group},
                                {change->old->mode, change->new->mode}};
        buffer_add(&list, &record, sizeof record);
        buffer_add_string(&list, change->path);
        int result = write_side(dir, i, 0, change->old);
        if (result < 0 || (result = write_side(dir, i, 1, change->new)) < 0)
            return fail_context(result, "keep a copy of %s", change->path);
    }
    auto_fd int fd = open_at(dir, LIST ".draft", O_WRONLY | O_CREAT | O_TRUNC);
    TRY(fd);
    TRY(write_all(fd, list.at, list.count));
    return renameat(dir, LIST ".draft", dir, LIST) < 0 ? fail_errno("publish the changes") : 0;
}

static int read_side(struct stash *stash, size_t index, int side, const struct record *record,
                     const char *name, struct node **ret)
{
    const char *entry = SHORT_TEXT("%zu-%s", index, sides[side]);
    auto_node struct node *node = NULL;
    if (record->modes[side])
        TRY(node_load(stash->dir, entry, &node));
    if (node && (node->mode ^ record->modes[side]) & S_IFMT)
        return fail(-EBADMSG, "the record of %s is damaged", name);
    *ret = node ? node_copy(node, name) : node_new(name, 0);
    (*ret)->mode = record->modes[side];
    (*ret)->link_group = record->link_groups[side];
    if ((*ret)->unread)
        node_refer(*ret, stash, entry);
    return 0;
}

int changes_read(change_list *changes, struct stash *stash)
{
    auto_vec buffer list = {0};
    TRY(read_file(stash->dir, LIST, &list));
    for (size_t at = 0; at < list.count;) {
        struct record record = {0};
        const char *path = list.count - at > sizeof record ? list.at + at + sizeof record : "";
        if (*path == '/')
            memcpy(&record, list.at + at, sizeof record);
        if (*path != '/' || (record.parent != NO_PARENT && record.parent >= changes->count))
            return fail(-EBADMSG, "a list of changes is damaged");
        at += sizeof record + strlen(path) + 1;
        auto_node struct node *old = NULL;
        auto_node struct node *new = NULL;
        TRY(read_side(stash, changes->count, 0, &record, strrchr(path, '/') + 1, &old));
        TRY(read_side(stash, changes->count, 1, &record, strrchr(path, '/') + 1, &new));
        changes_add(changes, path, old, new, record.parent);
    }
    return 0;
}
