#include "review/plan.h"

#include "base/io.h"
#include "fs/content.h"
#include "review/guarded.h"
#include "review/merge.h"

/* One of the session's changes. */
struct step {
    struct node *ours, *result;
    int verdict;
    bool chosen, in_git;
    bool holds_writes, holds_leftovers; /* of a directory */
    size_t action;
};

struct planner {
    const struct session *session;
    const string_list *chosen;
    bool is_undo;
    struct step *steps;
    struct commit_plan *plan;
};

static struct stash *host_root(void)
{
    static struct stash *root;
    return root ? root : (root = stash_adopt(open_at(AT_FDCWD, "/", O_PATH)));
}

int host_parent(const char *path)
{
    return open_parent_in_root(host_root()->dir, path, O_PATH);
}

/* Loads the host's entry at a path, following no symlink. If its parent is missing, so is it. */
static int host_entry(const char *path, struct node **ret)
{
    const char *name = strrchr(path, '/') + 1;
    auto_fd int parent = host_parent(path);
    if (parent == -ENOENT || parent == -ENOTDIR || parent == -ELOOP)
        return *ret = node_new(name, 0), 0;
    TRY(parent);
    TRY(node_load(parent, name, ret));
    if ((*ret)->unread)
        node_refer(*ret, host_root(), path);
    return 0;
}

void commit_plan_free(struct commit_plan *plan)
{
    changes_free(&plan->actions);
    vec_free(&plan->accepted);
    string_list_free(&plan->written);
    string_list_free(&plan->merged);
    string_list_free(&plan->conflicts);
    string_list_free(&plan->withheld);
}

static void note(const struct planner *planner, string_list *list, const char *path)
{
    vec_push(list, copy_string(session_path(planner->session, path)));
}

/* Decides whether a change is part of this commit. */
static int choose(const struct planner *planner, const struct change *change, struct step *step)
{
    const char *shown = session_path(planner->session, change->path);
    bool outside = *shown == '/'; /* the git directory of a linked worktree */
    const char *top = change->path;
    for (const struct change *up = change; up->parent != NO_PARENT;)
        top = (up = &planner->session->changes.at[up->parent])->path;
    const char *within = path_below(change->path, top);
    bool named = false;
    step->in_git = outside || path_is_gits(change->path);
    step->chosen = !planner->chosen->count;
    vec_each(path, planner->chosen) {
        const char *rest = path_below(change->path, *path), *given = path_below(*path, top);
        step->chosen |= rest || (node_is_dir(change->new) && path_below(*path, change->path));
        named |= rest && (!*rest || (given && path_is_guarded(given, outside)));
    }
    if (!step->chosen || named || planner->is_undo || !change_is_guarded(change, within, outside))
        return 0;
    step->chosen = false;
    int matters = change_matters(change);
    if (matters > 0 && (!node_is_dir(change->old) || change->new->mode))
        note(planner, &planner->plan->withheld, change->path);
    return matters < 0 ? matters : 0;
}

static bool acts(const struct step *step)
{
    return step->verdict != VERDICT_NOTHING && step->verdict != VERDICT_CONFLICT;
}

static int judge(const struct planner *planner, size_t index)
{
    const struct change *change = &planner->session->changes.at[index];
    struct step *step = &planner->steps[index];
    TRY(choose(planner, change, step));
    TRY(host_entry(change->path, &step->ours));
    if (step->chosen)
        TRY(step->verdict =
                merge_entry(planner->session, change, step->ours, step->in_git, &step->result));
    return 0;
}

/* Whether the host's directory has more than the entries that are about to be removed. */
static int has_leftovers(const struct change *change, size_t removals)
{
    auto_fd int dir = open_in_root(host_root()->dir, change->path, O_DIRECTORY);
    auto_strings string_list names = {0};
    TRY(dir);
    TRY(list_dir(dir, &names));
    vec_each(name, &names)
        removals += strcmp(*name, COMMIT_DRAFT) == 0;
    return names.count > removals;
}

/* Children are settled first, since a directory's fate depends on theirs. */
static int settle(const struct planner *planner, size_t index, size_t *removals)
{
    const struct change *change = &planner->session->changes.at[index];
    struct step *step = &planner->steps[index];
    if (acts(step) && node_is_dir(step->ours) && !node_is_dir(step->result)) {
        int leftovers = has_leftovers(change, removals[index]);
        TRY(leftovers);
        if (leftovers)
            step->verdict = step->result->mode ? VERDICT_CONFLICT : VERDICT_NOTHING;
        step->chosen &= !step->holds_leftovers;
    }
    if (step->holds_writes && !node_is_dir(acts(step) ? step->result : step->ours))
        step->verdict = VERDICT_CONFLICT;
    if (change->parent == NO_PARENT)
        return 0;
    struct step *parent = &planner->steps[change->parent];
    parent->holds_leftovers |= !step->chosen;
    parent->holds_writes |= acts(step) && step->result->mode;
    removals[change->parent] += acts(step) && !step->result->mode && step->ours->mode;
    return 0;
}

bool action_unlocks(const struct change *action)
{
    return node_is_dir(action->old) && !(action->old->mode & S_IWUSR) &&
           (!node_is_dir(action->new) || action->new->mode &S_IWUSR);
}

static int check_writable(const struct change *change)
{
    auto_fd int parent = host_parent(change->path);
    if (parent >= 0 && faccessat(parent, ".", W_OK | X_OK, AT_EACCESS) < 0)
        return fail_errno("cannot write %s", change->path);
    return 0;
}

static int add_action(const struct planner *planner, size_t index)
{
    const struct change *change = &planner->session->changes.at[index];
    struct commit_plan *plan = planner->plan;
    struct step *step = &planner->steps[index];
    size_t parent = change->parent == NO_PARENT ? NO_PARENT : planner->steps[change->parent].action;
    step->action = parent;
    buffer_add(&plan->accepted, &(char){(char)step->chosen}, 1);
    if (step->verdict == VERDICT_CONFLICT)
        note(planner, &plan->conflicts, change->path);
    if (!acts(step))
        return 0;
    step->action = plan->actions.count;
    changes_add(&plan->actions, change->path, step->ours, step->result, parent);
    if (step->verdict == VERDICT_TOUCH)
        return 0;
    if (node_is_dir(step->ours) && node_is_dir(step->result)) {
        if (step->ours->mode != step->result->mode)
            note(planner, &plan->written, change->path);
        return 0;
    }
    note(planner, step->verdict == VERDICT_MERGED ? &plan->merged : &plan->written, change->path);
    return parent != NO_PARENT && action_unlocks(&plan->actions.at[parent])
               ? 0
               : check_writable(change);
}

static int check_chosen(const struct planner *planner)
{
    vec_each(path, planner->chosen) {
        auto_node struct node *ours = NULL;
        bool known = false;
        vec_each(change, &planner->session->changes)
            known |= path_below(change->path, *path) != NULL;
        if (!known && (host_entry(*path, &ours) < 0 || !ours->mode ||
                       !path_below(*path, planner->session->workspace)))
            return fail(-ENOENT, "there is no %s in the workspace", *path);
    }
    return 0;
}

static int plan_all(const struct planner *planner, size_t count)
{
    auto_free size_t *removals = allocate(count, sizeof *removals);
    TRY(check_chosen(planner));
    for (size_t i = 0; i < count; i++)
        TRY(judge(planner, i));
    for (size_t i = count; i-- > 0;)
        TRY(settle(planner, i, removals));
    for (size_t i = 0; i < count; i++)
        TRY(add_action(planner, i));
    return 0;
}

int commit_plan(const struct session *session, const string_list *chosen, bool is_undo,
                struct commit_plan *plan)
{
    size_t count = session->changes.count;
    auto_free struct step *steps = allocate(count, sizeof *steps);
    int result = plan_all(&(struct planner){session, chosen, is_undo, steps, plan}, count);
    for (size_t i = 0; i < count; i++) {
        node_drop(steps[i].ours);
        node_drop(steps[i].result);
    }
    return result;
}
