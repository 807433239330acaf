/* Hands out the changes between two states of the files, for diff and commit. */
#include "base/error.h"
#include "engine/pause.h"

static int resolve(struct sandbox *sandbox, const char *name, struct file_state *state)
{
    struct checkpoint *checkpoint = NULL;
    if (strcmp(name, "now") == 0) {
        scoped(pause_end) struct pause pause;
        pause_begin(&pause, sandbox);
        return files_capture(&sandbox->live->files, state);
    }
    if (strcmp(name, "base") != 0)
        TRY(history_open(&sandbox->history, name, &checkpoint));
    file_state_assign(state, checkpoint ? &checkpoint->files : &sandbox->commits.base);
    return 0;
}

static int collect(const struct sandbox *sandbox, size_t volume, const struct file_state *from,
                   const struct file_state *to, bool with_git, change_list *changes)
{
    const struct base *base = &sandbox->family.bases[volume];
    return changes_collect(changes, base->stash, base->path, from->trees[volume], to->trees[volume],
                           with_git);
}

static bool is_leaf(const struct node *node)
{
    return node->mode && !node_is_dir(node);
}

int sandbox_write_diff(struct sandbox *sandbox, const char *from_name, const char *to_name, int dir)
{
    scoped(file_state_release) struct file_state from = {0};
    scoped(file_state_release) struct file_state to = {0};
    scoped(changes_free) change_list changes = {0};
    TRY(resolve(sandbox, from_name, &from));
    TRY(resolve(sandbox, to_name, &to));
    TRY(collect(sandbox, sandbox->family.count - 1, &from, &to, false, &changes));
    /* A patch has no directories, and they take long to make and remove. */
    scoped(changes_free) change_list shown = {0};
    vec_each(change, &changes)
        if (is_leaf(change->old) || is_leaf(change->new))
            changes_add(&shown, change->path, change->old, change->new, NO_PARENT);
    return changes_write(&shown, dir);
}

int sandbox_offer_commit(struct sandbox *sandbox, int dir)
{
    struct commits *commits = &sandbox->commits;
    changes_free(&commits->offered);
    TRY(resolve(sandbox, "now", &commits->offered_state));
    for (size_t i = 0; i < sandbox->family.count; i++)
        if (sandbox->family.bases[i].is_snapshot)
            TRY(collect(sandbox, i, &commits->base, &commits->offered_state, true,
                        &commits->offered));
    return changes_write(&commits->offered, dir);
}
