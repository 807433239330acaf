#include "engine/compare/commits.h"

#include "base/io.h"
#include "fs/tree/tree.h"

#define OF_SYNC "sync:"

const char *past_base_sync(const struct past_base *past)
{
    return strncmp(past->commit, OF_SYNC, strlen(OF_SYNC)) == 0 ? past->commit + strlen(OF_SYNC)
                                                                : NULL;
}

static struct past_base *find_sync(const struct commits *commits, const char *sync)
{
    vec_each(past, &commits->past)
        if (past_base_sync(past) && strcmp(past_base_sync(past), sync) == 0)
            return past;
    return NULL;
}

const char *commits_sync_of(const struct commits *commits, const struct file_state *state)
{
    const struct node *mark = node_find(state->trees[0], SYNC_MARK);
    return mark && mark->target && find_sync(commits, mark->target) ? mark->target : "";
}

struct file_state *commits_base(const struct commits *commits, const char *sync)
{
    struct past_base *past = find_sync(commits, sync);
    return past ? &past->base : (struct file_state *)&commits->base;
}

struct file_state *commits_remember(struct commits *commits, const char *name, const char *sync,
                                    const struct file_state *base)
{
    struct past_base past = {0};
    format_into(past.commit, sizeof past.commit, *sync ? "%s:%s" : "%s", name, sync);
    file_state_assign(&past.base, base);
    vec_push(&commits->past, past);
    return &vec_last(&commits->past)->base;
}

void commits_drop_past(struct commits *commits, size_t index)
{
    file_state_release(&commits->past.at[index].base);
    vec_remove(&commits->past, index);
}

/* Whether the offered state can itself be the base, which makes later comparisons quick. */
static bool is_accepted_whole(const change_list *changes, const buffer *accepted)
{
    for (size_t i = 0; i < changes->count; i++)
        if (!accepted->at[i] || changes->at[i].kind > CHANGE_FILE)
            return false;
    return true;
}

static int look_up(const struct commits *commits, struct blob_dir *base, size_t volume,
                   const char *path, bool is_accepted, struct change *change)
{
    if (is_accepted && !change->new)
        TRY(tree_entry(base, commits->offered_state.trees[volume], path, &change->new));
    if (change->old || (is_accepted && !node_is_dir(change->new)))
        return 0;
    TRY(tree_entry(base, commits->offered_from.trees[volume], path, &change->old));
    return node_list(change->old);
}

/* Gives the offered changes the versions that changes_accept needs. */
static int look_up_all(const struct commits *commits, const struct volume_set *volumes,
                       const buffer *accepted)
{
    size_t volume = 0;
    for (size_t i = 0; i < commits->offered.count; i++) {
        struct change *change = &commits->offered.at[i];
        const char *rest;
        if (change->parent == NO_PARENT)
            volume = volume_of(volumes, change->path, &rest);
        const struct base *base = &volumes->bases[volume];
        TRY(look_up(commits, base->blob_dir, volume, path_below(change->path, base->path),
                    accepted->at[i], change));
    }
    return 0;
}

int commits_accept(const struct commits *commits, const struct volume_set *volumes,
                   const buffer *accepted, struct file_state *base)
{
    const change_list *changes = &commits->offered;
    bool is_whole = is_accepted_whole(changes, accepted);
    if (!is_whole)
        TRY(look_up_all(commits, volumes, accepted));
    for (size_t i = 0; i < changes->count; i++) {
        const char *rest;
        if (changes->at[i].parent != NO_PARENT)
            continue;
        size_t volume = volume_of(volumes, changes->at[i].path, &rest);
        node_drop(base->trees[volume]);
        base->trees[volume] = is_whole ? node_hold(commits->offered_state.trees[volume])
                                       : changes_accept(changes, i, accepted->at);
    }
    return 0;
}

void commits_drop_offer(struct commits *commits)
{
    changes_free(&commits->offered);
    file_state_release(&commits->offered_from);
    file_state_release(&commits->offered_state);
    file_state_release(&commits->seen);
    node_release(&commits->retimed);
    node_release(&commits->retimed_from);
}

struct commits commits_for_fork(struct commits *parent)
{
    commits_drop_offer(parent);
    for (size_t i = parent->past.count; i-- > 0;)
        if (!past_base_sync(&parent->past.at[i]))
            commits_drop_past(parent, i);
    return (struct commits){.base = parent->base, .past = parent->past};
}
