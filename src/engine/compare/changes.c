/* Hands out the changes between two states of the files. */
#include "engine/compare/changes.h"

#include "base/io.h"
#include "base/text.h"
#include "engine/live/pause.h"
#include "fs/compare/change_files.h"
#include "fs/compare/git_mirror.h"
#include "fs/compare/host_tree.h"
#include "fs/compare/partial.h"
#include "fs/tree/content.h"
#include "fs/tree/walk.h"

/* Up to this cost, a comparison takes no longer than a fork. */
enum { SHORT_COMPARISON = 100 };

void compared_release(struct compared *states)
{
    file_state_release(&states->from);
    file_state_release(&states->to);
    file_state_release(&states->own);
    node_release(&states->retimed);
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
                     struct compared *states)
{
    file_state_assign(&states->to, &states->from);
    for (size_t i = 0; i < sandbox->volumes.count; i++)
        if (sandbox->volumes.bases[i].is_snapshot)
            TRY(host_tree_update(&sandbox->volumes, comparison->host_root, &comparison->selection,
                                 i, &states->to.trees[i]));
    return 0;
}

static int resolve_all(struct sandbox *sandbox, struct comparison *comparison,
                       struct compared *states)
{
    TRY(resolve(sandbox, comparison->from, NULL, &states->from));
    TRY(resolve(sandbox, comparison->to, &comparison->selection, &states->to));
    if (comparison->purpose != FOR_BRANCH)
        resolve_base(&sandbox->commits, comparison->from, &states->to, &states->from);
    resolve_base(&sandbox->commits, comparison->to, &states->from, &states->to);
    file_state_assign(&states->own, &states->to);
    return comparison->purpose == FOR_SYNC ? read_host(sandbox, comparison, states) : 0;
}

static const struct node *retimed_for(const struct commits *commits, const struct node *from)
{
    return commits->retimed && commits->retimed_from == from ? commits->retimed : from;
}

int compare_begin(struct sandbox *sandbox, struct comparison *comparison, struct compared *states)
{
    enum purpose purpose = states->purpose = comparison->purpose;
    comparison->selection.with_git = purpose != FOR_DIFF && purpose != FOR_BRANCH;
    comparison->selection.size_limit = purpose == FOR_STATUS ? PATCH_FILE_MAX + 1 : 0;
    comparison->selection.with_times = purpose == FOR_COMMIT;
    comparison->selection.copies_new_repositories = purpose == FOR_SYNC;
    TRY(resolve_all(sandbox, comparison, states));
    const struct node *from = states->from.trees[sandbox->volumes.count - 1];
    states->retimed =
        node_hold(purpose <= FOR_STATUS ? retimed_for(&sandbox->commits, from) : from);
    return 0;
}

/* Both versions are written out. */
static int add_cost(struct walk *walk, struct pair *pair)
{
    if (pair->to->unread)
        return 0;
    walk->cost += entry_cost(pair->from->size) - 1;
    return walk_children(walk, pair);
}

bool compare_is_long(const struct volume_set *volumes, const struct compared *states)
{
    struct walk walk = {.visit = add_cost, .budget = SHORT_COMPARISON};
    for (size_t i = 0; i < volumes->count; i++) {
        walk.base = volumes->bases[i].blob_dir;
        if (volumes->bases[i].is_snapshot)
            walk_trees(&walk, i == volumes->count - 1 ? states->retimed : states->from.trees[i],
                       states->to.trees[i]);
    }
    return walk.cost > SHORT_COMPARISON;
}

static int collect(const struct volume_set *volumes, const struct selection *selection,
                   const struct compared *states, change_list *changes, buffer *retimed)
{
    struct tree_view from = view_of_state(volumes, &states->from),
                     to = view_of_state(volumes, &states->to);
    size_t workspace = volumes->count - 1;
    for (size_t i = 0; i < workspace; i++) {
        bool is_git_dir = volumes->bases[i].is_snapshot;
        if (is_git_dir && selection->with_git)
            TRY(selection_collect(selection, &from, &to, i, changes, NULL));
        if (!is_git_dir && states->purpose == FOR_STATUS)
            TRY(outside_collect(&from, &to, i, changes));
    }
    from.trees[workspace] = states->retimed;
    return selection_collect(selection, &from, &to, workspace, changes, retimed);
}

static bool makes_offer(enum purpose purpose)
{
    return purpose == FOR_COMMIT || purpose == FOR_SYNC;
}

/* The findings are the outline of an offer, or the paths of files that were only touched. */
int compare_write(const struct volume_set *volumes, const struct comparison *comparison,
                  const struct compared *states, int dir, buffer *findings)
{
    enum purpose purpose = states->purpose;
    scoped(changes_free) change_list changes = {0};
    struct tree_view from = view_of_state(volumes, &states->from),
                     own = view_of_state(volumes, &states->own);
    TRY(collect(volumes, &comparison->selection, states, &changes,
                purpose <= FOR_STATUS ? findings : NULL));
    TRY(changes_write(&changes, dir));
    if (purpose == FOR_BRANCH)
        return git_mirror_write(comparison->repository, &from, &own, false, dir, "git-branch");
    if (makes_offer(purpose))
        changes_write_outline(&changes, findings);
    return git_mirrors_write(&changes, &from, &own, purpose != FOR_STATUS, dir);
}

static int keep_retimed(struct commits *commits, const struct volume_set *volumes,
                        const struct compared *states, const buffer *findings)
{
    size_t volume = volumes->count - 1;
    struct blob_dir *base = volumes->bases[volume].blob_dir;
    auto_vec string_list paths = {0};
    unpack_strings(findings, &paths);
    node_drop(commits->retimed);
    node_drop(commits->retimed_from);
    commits->retimed = node_hold(states->retimed);
    commits->retimed_from = node_hold(states->from.trees[volume]);
    vec_each(path, &paths) {
        auto_node struct node *node = NULL;
        TRY(tree_entry(base, states->to.trees[volume], *path, &node));
        TRY(tree_put(base, &commits->retimed, *path, node));
    }
    return 0;
}

static void keep_offer(struct commits *commits, const struct compared *states,
                       const buffer *outline)
{
    changes_free(&commits->offered);
    changes_read_outline(&commits->offered, outline);
    file_state_assign(&commits->offered_from, &states->from);
    file_state_assign(&commits->offered_state, &states->to);
    file_state_assign(&commits->seen, &states->own);
}

int compare_end(struct sandbox *sandbox, const struct compared *states, const buffer *findings)
{
    if (states->purpose <= FOR_STATUS)
        return keep_retimed(&sandbox->commits, &sandbox->volumes, states, findings);
    if (makes_offer(states->purpose))
        keep_offer(&sandbox->commits, states, findings);
    return 0;
}
