/* Hands out the changes between two states of the files. */
#include "engine/compare/changes.h"

#include "base/io.h"
#include "engine/live/pause.h"
#include "fs/compare/change_files.h"
#include "fs/compare/git_mirror.h"
#include "fs/compare/host_tree.h"
#include "fs/compare/partial.h"
#include "fs/tree/content.h"

struct states {
    struct file_state from, to;
    struct file_state own; /* the sandbox's, which is `to` but for a sync */
};

static void states_release(struct states *states)
{
    file_state_release(&states->from);
    file_state_release(&states->to);
    file_state_release(&states->own);
}

/* A file that has filled the store's disk stays behind, and the others can still be had. */
static int capture_what_fits(struct files *files, struct selection *selection,
                             struct file_state *state)
{
    int result = files_capture_selected(files, selection, state);
    if (result != -ENOSPC && result != -EDQUOT)
        return result;
    blob_dir_sweep(files->volumes->dir);
    selection->size_limit = CONTENT_LARGE;
    return files_capture_selected(files, selection, state);
}

/* Leaves the base for later, since that depends on the other side. */
static int resolve(struct sandbox *sandbox, const char *name, struct selection *selection,
                   struct file_state *state)
{
    struct checkpoint *checkpoint = NULL;
    if (strcmp(name, "now") == 0) {
        scoped(pause_end) struct pause pause;
        pause_begin(&pause, sandbox);
        return selection ? capture_what_fits(&sandbox->live->files, selection, state)
                         : files_capture(&sandbox->live->files, state);
    }
    if (strcmp(name, "base") == 0)
        return 0;
    TRY(history_open(&sandbox->history, name, &checkpoint));
    file_state_assign(state, &checkpoint->files);
    return 0;
}

static void resolve_base(const struct commits *commits, const char *name,
                         const struct file_state *other, struct file_state *state)
{
    if (strcmp(name, "base") == 0)
        file_state_assign(state, commits_base(commits, commits_sync_of(commits, other)));
}

static int read_host(const struct sandbox *sandbox, const struct comparison *comparison,
                     struct states *states)
{
    file_state_assign(&states->to, &states->from);
    for (size_t i = 0; i < sandbox->volumes.count; i++)
        if (sandbox->volumes.bases[i].is_snapshot)
            TRY(host_tree_update(&sandbox->volumes, comparison->host_root, &comparison->selection,
                                 i, &states->to.trees[i]));
    return 0;
}

static int resolve_all(struct sandbox *sandbox, struct comparison *comparison,
                       struct states *states)
{
    TRY(resolve(sandbox, comparison->from, NULL, &states->from));
    TRY(resolve(sandbox, comparison->to, &comparison->selection, &states->to));
    if (comparison->purpose != FOR_BRANCH)
        resolve_base(&sandbox->commits, comparison->from, &states->to, &states->from);
    resolve_base(&sandbox->commits, comparison->to, &states->from, &states->to);
    file_state_assign(&states->own, &states->to);
    return comparison->purpose == FOR_SYNC ? read_host(sandbox, comparison, states) : 0;
}

/* Files that were only touched are compared once, and not at every review. */
static int collect_retimed(struct commits *commits, const struct selection *selection,
                           struct tree_view from, const struct tree_view *to, change_list *changes)
{
    size_t volume = from.volumes->count - 1;
    if (commits->retimed_from != from.trees[volume]) {
        node_release(&commits->retimed);
        node_release(&commits->retimed_from);
        commits->retimed_from = node_hold(from.trees[volume]);
    }
    auto_node struct node *earlier = commits->retimed;
    from.trees[volume] = earlier ? earlier : from.trees[volume];
    return selection_collect(selection, &from, to, volume, changes, &commits->retimed);
}

static int collect(struct sandbox *sandbox, const struct comparison *comparison,
                   const struct tree_view *from, const struct tree_view *to, change_list *changes)
{
    const struct selection *selection = &comparison->selection;
    size_t workspace = sandbox->volumes.count - 1;
    for (size_t i = 0; i < workspace; i++) {
        bool is_git_dir = sandbox->volumes.bases[i].is_snapshot;
        if (is_git_dir && selection->with_git)
            TRY(selection_collect(selection, from, to, i, changes, NULL));
        if (!is_git_dir && comparison->purpose == FOR_STATUS)
            TRY(outside_collect(from, to, i, changes));
    }
    if (comparison->purpose <= FOR_STATUS)
        return collect_retimed(&sandbox->commits, selection, *from, to, changes);
    return selection_collect(selection, from, to, workspace, changes, NULL);
}

static void keep_offer(struct commits *commits, change_list *changes, const struct states *states)
{
    changes_free(&commits->offered);
    commits->offered = *changes;
    *changes = (change_list){0};
    file_state_assign(&commits->offered_state, &states->to);
    file_state_assign(&commits->seen, &states->own);
}

int sandbox_compare(struct sandbox *sandbox, struct comparison *comparison, int dir)
{
    enum purpose purpose = comparison->purpose;
    comparison->selection.with_git = purpose != FOR_DIFF && purpose != FOR_BRANCH;
    comparison->selection.size_limit = purpose == FOR_STATUS ? PATCH_FILE_MAX + 1 : 0;
    comparison->selection.with_times = purpose == FOR_COMMIT;
    comparison->selection.copies_new_repositories = purpose == FOR_SYNC;
    scoped(states_release) struct states states = {0};
    scoped(changes_free) change_list changes = {0};
    TRY(resolve_all(sandbox, comparison, &states));
    struct tree_view from = view_of_state(&sandbox->volumes, &states.from),
                     to = view_of_state(&sandbox->volumes, &states.to),
                     own = view_of_state(&sandbox->volumes, &states.own);
    TRY(collect(sandbox, comparison, &from, &to, &changes));
    TRY(changes_write(&changes, dir));
    if (purpose == FOR_BRANCH)
        return git_mirror_write(comparison->repository, &from, &own, false, dir, "git-branch");
    TRY(git_mirrors_write(&changes, &from, &own, purpose != FOR_STATUS, dir));
    if (purpose == FOR_COMMIT || purpose == FOR_SYNC)
        keep_offer(&sandbox->commits, &changes, &states);
    return 0;
}
