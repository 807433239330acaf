/* Moves the base when a commit, an undo or a sync is done; see commits.h. */
#include "base/fault.h"
#include "base/io.h"
#include "engine/compare/changes.h"
#include "engine/live/live.h"
#include "fs/compare/apply.h"
#include "fs/compare/change_files.h"
#include "fs/tree/paths.h"
#include "fs/tree/versions.h"

int sandbox_check_offer(const struct sandbox *sandbox, const buffer *accepted)
{
    return accepted->count == sandbox->commits.offered.count
               ? 0
               : fail(-EAGAIN, "those are not the changes that were offered; try again");
}

void sandbox_prune_bases(struct sandbox *sandbox)
{
    struct commits *commits = &sandbox->commits;
    size_t undoable = 0;
    for (size_t i = commits->past.count; i-- > 0;)
        if (!past_base_sync(&commits->past.at[i]) && ++undoable > COMMITS_KEPT)
            commits_drop_past(commits, i);
    commits_drop_offer(commits);
}

static void vouch_for(string_list *doubtful, const char *sync)
{
    for (size_t i = doubtful->count; i-- > 0;) {
        if (strcmp(doubtful->at[i], sync) == 0) {
            free(doubtful->at[i]);
            vec_remove(doubtful, i);
        }
    }
}

static int vouch_for_present(const struct sandbox *sandbox, string_list *doubtful)
{
    char sync[PATH_MAX];
    TRY(sandbox_check_alive(sandbox));
    auto_fd int dir = open_parent_in_root(sandbox->live->jail.root, SYNC_MARK, O_PATH);
    if (dir >= 0 && read_link(dir, strrchr(SYNC_MARK, '/') + 1, sync) == 0)
        vouch_for(doubtful, sync);
    return 0;
}

/* Checkpoints are read from the store only for as long as a doubt is left. */
static int vouch_for_marks(struct sandbox *sandbox, string_list *doubtful)
{
    struct history *history = &sandbox->history;
    TRY(vouch_for_present(sandbox, doubtful));
    for (size_t i = 0; doubtful->count && i < history->all.count; i++) {
        TRY(history_load(history, history->all.at[i]));
        vouch_for(doubtful, commits_sync_of(&sandbox->commits, &history->all.at[i]->files));
        cache_trim(history);
    }
    return 0;
}

/* A state with a sync's mark can outlast the checkpoint that the mark names, which is its ancestor.
 */
void sandbox_prune_syncs(struct sandbox *sandbox)
{
    struct commits *commits = &sandbox->commits;
    auto_strings string_list doubtful = {0};
    vec_each(past, &commits->past) {
        const char *sync = past_base_sync(past);
        if (sync && history_find(&sandbox->history, sync, &(struct checkpoint *){NULL}) < 0)
            vec_push(&doubtful, copy_string(sync));
    }
    if (!doubtful.count || vouch_for_marks(sandbox, &doubtful) < 0)
        return;
    for (size_t i = commits->past.count; i-- > 0;) {
        const char *sync = past_base_sync(&commits->past.at[i]);
        if (sync && string_list_has(&doubtful, sync))
            commits_drop_past(commits, i);
    }
}

int sandbox_accept_commit(struct sandbox *sandbox, const char *record, const buffer *accepted)
{
    struct commits *commits = &sandbox->commits;
    const char *sync = commits_sync_of(commits, &commits->seen);
    TRY(sandbox_check_offer(sandbox, accepted));
    scoped(file_state_release) struct file_state base = {0};
    file_state_assign(&base, commits_base(commits, sync));
    TRY(commits_accept(commits, &sandbox->volumes, accepted, &base));
    if (*record)
        commits_remember(commits, record, sync, commits_base(commits, sync));
    file_state_assign(commits_base(commits, sync), &base);
    sandbox_prune_bases(sandbox);
    return 0;
}

static int put_all(const struct volume_set *volumes, const change_list *changes,
                   struct file_state *base)
{
    vec_each(change, changes) {
        const char *rest;
        size_t volume = volume_of(volumes, change->path, &rest);
        if (change->kind < CHANGE_IGNORED && volumes->bases[volume].is_snapshot)
            TRY(tree_put(volumes->bases[volume].blob_dir, &base->trees[volume], rest, change->new));
    }
    return 0;
}

/* A later sync's base has the commit too. Left so, the undo would look like an edit of the host,
 * and the next sync would take the work out of the sandbox. */
static int undo_in_later_syncs(struct sandbox *sandbox, size_t index,
                               const struct file_state *after)
{
    const struct volume_set *volumes = &sandbox->volumes;
    struct commits *commits = &sandbox->commits;
    struct selection all = {.global_ignores = "", .with_ignored = true, .with_git = true};
    struct tree_view from = view_of_state(volumes, after),
                     to = view_of_state(volumes, &commits->past.at[index].base);
    scoped(changes_free) change_list reverse = {0};
    for (size_t i = 0; index + 1 < commits->past.count && i < volumes->count; i++)
        if (volumes->bases[i].is_snapshot)
            TRY(selection_collect(&all, &from, &to, i, &reverse, NULL));
    for (size_t i = index + 1; i < commits->past.count; i++)
        TRY(put_all(volumes, &reverse, &commits->past.at[i].base));
    return 0;
}

int sandbox_undo_commit(struct sandbox *sandbox, const char *record)
{
    struct commits *commits = &sandbox->commits;
    size_t index = commits->past.count;
    while (index > 0 && past_base_sync(&commits->past.at[index - 1]))
        index--;
    if (index-- == 0 || strncmp(commits->past.at[index].commit, record, strlen(record)) != 0)
        return 0;
    const char *sync = strchr(commits->past.at[index].commit, ':');
    struct file_state *base = commits_base(commits, sync ? sync + 1 : "");
    if (!sync || base != &commits->base) {
        TRY(undo_in_later_syncs(sandbox, index, base));
        file_state_assign(base, &commits->past.at[index].base);
    }
    commits_drop_past(commits, index);
    return 0;
}

static int read_list(struct store *store, int dir, const char *name, change_list *changes)
{
    int inner = open_dir(dir, name);
    TRY(inner);
    auto_blob_dir struct blob_dir *blob_dir = blob_dir_adopt(store, inner);
    return changes_read(changes, blob_dir);
}

/* The new refs and index were worked out from the mirror, so nothing may have changed since. */
static int check_git_is_as_seen(const struct sandbox *sandbox, const struct checkpoint *now,
                                const struct change *action)
{
    struct tree_view then = view_of_state(&sandbox->volumes, &sandbox->commits.seen),
                     present = view_of_state(&sandbox->volumes, &now->files);
    auto_free char *lock_path = format_string("%s.lock", action->path);
    auto_node struct node *seen = view_entry(&then, "", action->path);
    auto_node struct node *found = view_entry(&present, "", action->path);
    auto_node struct node *lock = view_entry(&present, "", lock_path);
    if (lock->mode)
        return fail(-EBUSY, "git inside holds %s; try again when it is done", lock_path);
    if (versions_alike(seen, found) <= 0)
        return fail(-EAGAIN, "git inside has just changed %s; try again", action->path);
    return 0;
}

/* What is written belongs to whoever has the entry, or else the workspace. */
static int prepare_actions(const struct sandbox *sandbox, const struct checkpoint *now,
                           const change_list *actions)
{
    struct tree_view view = view_of_state(&sandbox->volumes, &now->files);
    auto_node struct node *top = view_entry(&view, sandbox->volumes.workspace, ".");
    vec_each(action, actions) {
        auto_node struct node *entry = view_entry(&view, "", action->path);
        action->new->uid = (entry->mode ? entry : top)->uid;
        action->new->gid = (entry->mode ? entry : top)->gid;
        if (action->kind == CHANGE_SETTING)
            TRY(check_git_is_as_seen(sandbox, now, action));
    }
    vec_each(action, actions) {
        auto_fd int parent = action->kind == CHANGE_SETTING
                                 ? make_parents_in_root(sandbox->live->jail.root, action->path)
                                 : -1;
    }
    return 0;
}

/* With no pause, so that a watcher inside hears of it as of any edit. */
static int apply_inside(const struct sandbox *sandbox, const change_list *actions)
{
    struct application application = {sandbox->live->jail.root, actions, false, NULL, {0}};
    int result = apply_actions(&application);
    auto_strings string_list failures = application.failures;
    for (size_t i = 0; result > 0 && i < failures.count; i++)
        if (failures.at[i])
            return fail(-EIO, "%s: %s; repeat the sync, or roll back", actions->at[i].path,
                        failures.at[i]);
    return result;
}

static int leave_mark(const struct sandbox *sandbox, const char *sync)
{
    const char *name = strrchr(SYNC_MARK, '/') + 1;
    auto_fd int dir = make_parents_in_root(sandbox->live->jail.root, SYNC_MARK);
    TRY(dir);
    TRY(remove_tree(dir, name));
    return symlinkat(sync, dir, name) < 0 ? fail_errno("make " SYNC_MARK) : 0;
}

/* A base outlives the client's directory, so it must not refer to it. */
static int read_learned(const struct sandbox *sandbox, int dir, change_list *learned)
{
    struct blobs blobs = {.store = sandbox->store};
    int result = read_list(sandbox->store, dir, "learned", learned);
    vec_each(change, learned)
        if (result >= 0)
            result = version_keep(change->new, &blobs);
    blob_dir_release(&blobs.blob_dir);
    return result;
}

int sandbox_accept_sync(struct sandbox *sandbox, const struct checkpoint *before, int dir,
                        const buffer *accepted)
{
    struct commits *commits = &sandbox->commits;
    scoped(changes_free) change_list actions = {0};
    scoped(changes_free) change_list learned = {0};
    scoped(file_state_release) struct file_state base = {0};
    const char *sync = commits_sync_of(commits, &commits->seen);
    if (strcmp(sync, commits_sync_of(commits, &before->files)) != 0)
        return fail(-EAGAIN, "it has just been rolled back; try again");
    TRY(read_list(sandbox->store, dir, "actions", &actions));
    TRY(read_learned(sandbox, dir, &learned));
    file_state_assign(&base, commits_base(commits, sync));
    TRY(commits_accept(commits, &sandbox->volumes, accepted, &base));
    TRY(put_all(&sandbox->volumes, &learned, &base));
    TRY(prepare_actions(sandbox, before, &actions));
    TRY(apply_inside(sandbox, &actions));
    fault_point("sync-applied");
    TRY(leave_mark(sandbox, before->id));
    commits_remember(commits, "sync", before->id, &base);
    sandbox_prune_bases(sandbox);
    return 0;
}
