#include "engine/commits.h"

#include "base/io.h"

static void drop_offer(struct commits *commits)
{
    changes_free(&commits->offered);
    file_state_release(&commits->offered_state);
}

void commits_forget(struct commits *commits)
{
    drop_offer(commits);
    vec_each(past, &commits->past)
        file_state_release(&past->base);
    commits->past.count = 0;
}

static void remember_base(struct commits *commits, const char *commit)
{
    if (commits->past.count == COMMITS_KEPT) {
        file_state_release(&commits->past.at[0].base);
        vec_remove(&commits->past, 0);
    }
    vec_push(&commits->past, (struct past_base){0});
    struct past_base *past = vec_last(&commits->past);
    format_into(past->commit, sizeof past->commit, "%s", commit);
    file_state_assign(&past->base, &commits->base);
}

int commits_accept(struct commits *commits, const struct family *family, const char *commit,
                   const buffer *accepted)
{
    const change_list *changes = &commits->offered;
    if (accepted->count != changes->count)
        return fail(-EBADMSG, "malformed request: those are not the changes that were offered");
    if (*commit)
        remember_base(commits, commit);
    bool all = !memchr(accepted->at, 0, accepted->count);
    for (size_t i = 0; i < changes->count; i++) {
        const char *rest;
        if (changes->at[i].parent != NO_PARENT)
            continue;
        size_t volume = family_volume_of(family, changes->at[i].path, &rest);
        node_drop(commits->base.trees[volume]);
        commits->base.trees[volume] = all ? node_hold(commits->offered_state.trees[volume])
                                          : changes_accept(changes, i, accepted->at);
    }
    drop_offer(commits);
    return 0;
}

void commits_undo(struct commits *commits, const char *commit)
{
    if (!commits->past.count || strcmp(vec_last(&commits->past)->commit, commit) != 0)
        return;
    file_state_assign(&commits->base, &vec_last(&commits->past)->base);
    file_state_release(&commits->past.at[--commits->past.count].base);
}
