#include "engine/compare/commits.h"

#include "base/io.h"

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

void commits_accept(const struct commits *commits, const struct volume_set *volumes,
                    const buffer *accepted, struct file_state *base)
{
    const change_list *changes = &commits->offered;
    bool is_whole = is_accepted_whole(changes, accepted);
    for (size_t i = 0; i < changes->count; i++) {
        const char *rest;
        if (changes->at[i].parent != NO_PARENT || changes->at[i].kind == CHANGE_OUTSIDE)
            continue;
        size_t volume = volume_of(volumes, changes->at[i].path, &rest);
        node_drop(base->trees[volume]);
        base->trees[volume] = is_whole ? node_hold(commits->offered_state.trees[volume])
                                       : changes_accept(changes, i, accepted->at);
    }
}

void commits_drop_offer(struct commits *commits)
{
    changes_free(&commits->offered);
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
