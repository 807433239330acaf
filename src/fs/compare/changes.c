#include "fs/compare/changes.h"

void changes_drop_last(change_list *changes)
{
    struct change *change = &changes->at[--changes->count];
    free(change->path);
    node_drop(change->old);
    node_drop(change->new);
}

void changes_free(change_list *changes)
{
    while (changes->count)
        changes_drop_last(changes);
    vec_free(changes);
}

struct change *changes_add(change_list *changes, const char *path, const struct node *old,
                           const struct node *new, size_t parent)
{
    vec_push(changes, (struct change){copy_string(path), node_hold(old), node_hold(new), parent,
                                      CHANGE_FILE, false});
    return vec_last(changes);
}

struct outline_record {
    uint64_t parent, kind;
};

void changes_write_outline(const change_list *changes, buffer *outline)
{
    vec_each(change, changes) {
        struct outline_record record = {change->parent, change->kind};
        buffer_add(outline, &record, sizeof record);
        buffer_add_string(outline, change->path);
    }
}

void changes_read_outline(change_list *changes, const buffer *outline)
{
    struct outline_record record;
    for (size_t at = 0; at + sizeof record < outline->count;) {
        const char *path = outline->at + at + sizeof record;
        memcpy(&record, outline->at + at, sizeof record);
        changes_add(changes, path, NULL, NULL, record.parent)->kind = (enum change_kind)record.kind;
        at += sizeof record + strlen(path) + 1;
    }
}

static struct node *accept_one(const struct change *change, bool accepted)
{
    const struct node *chosen = accepted ? change->new : change->old;
    if (!node_is_dir(chosen) || change->kind >= CHANGE_IGNORED)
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
