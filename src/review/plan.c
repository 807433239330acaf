#include "review/plan.h"

#include "base/io.h"
#include "base/repl.h"
#include "fs/compare/apply.h"
#include "review/guarded.h"
#include "review/patch.h"

/* One of the session's changes. */
struct step {
    struct node *ours, *result;
    int verdict;
    const char *withheld; /* why */
    bool chosen;
    bool is_dropped;                    /* with all below it, in favour of ours */
    bool holds_writes, holds_leftovers; /* of a directory */
    size_t removals, action;
};

struct planner {
    const struct plan_rules *rules;
    const struct session *session;
    struct blob_dir *root; /* of ours */
    struct step *steps;
    struct file_plan *plan;
};

void file_plan_free(struct file_plan *plan)
{
    changes_free(&plan->actions);
    vec_free(&plan->origins);
    vec_free(&plan->accepted);
    vec_each(outcome, &plan->outcomes) {
        free(outcome->path);
        free(outcome->reason);
    }
    vec_free(&plan->outcomes);
}

void plan_note(struct file_plan *plan, const struct session *session, enum fate fate,
               const char *path, const char *reason)
{
    vec_push(&plan->outcomes,
             (struct outcome){copy_string(session_path(session, path)),
                              reason ? copy_string(reason) : NULL, fate, 'M', false, NO_PARENT});
    plan->counts[fate]++;
}

static void note(const struct planner *planner, enum fate fate, size_t index, const char *reason)
{
    const struct change *change = &planner->session->changes.at[index];
    const struct node *ours = planner->steps[index].ours;
    const struct node *old = ours && fate <= FATE_MARKED ? ours : change->old;
    plan_note(planner->plan, planner->session, fate, change->path, reason);
    struct outcome *outcome = vec_last(&planner->plan->outcomes);
    outcome->status = !change->new->mode ? 'D' : old->mode ? 'M' : 'A';
    outcome->is_dir = node_is_dir(change->new->mode ? change->new : change->old);
    outcome->change = index;
}

/* Decides whether a change is part of this commit. A sync leaves git's settings as they are. */
static int choose(const struct planner *planner, const struct change *change, struct step *step)
{
    const struct plan_rules *rules = planner->rules;
    step->chosen =
        rules->merger.is_sync ? change->kind == CHANGE_FILE : change->kind < CHANGE_IGNORED;
    if (!step->chosen || !change_has_content(change) || rules->guard == GUARD_NOTHING)
        return 0;
    const char *reason = guard_reason(planner->session, change);
    if (!reason || (rules->guard != GUARD_ALWAYS && guard_is_lifted(planner->session, change)))
        return 0;
    step->chosen = false;
    int matters = change_matters(change);
    if (matters > 0 && (!node_is_dir(change->old) || change->new->mode))
        step->withheld = reason;
    return matters < 0 ? matters : 0;
}

static bool acts(const struct step *step)
{
    return step->verdict != VERDICT_NOTHING && step->verdict != VERDICT_CONFLICT;
}

static int judge(const struct planner *planner, size_t index)
{
    const struct change *change = &planner->session->changes.at[index];
    const buffer *made = planner->rules->made;
    struct step *step = &planner->steps[index];
    TRY(choose(planner, change, step));
    if (!step->chosen || (change->kind == CHANGE_GIT_DATA && !node_is_dir(change->new)))
        return 0;
    TRY(root_entry(planner->root, change->path, &step->ours));
    if (change_has_content(change))
        TRY(step->verdict =
                merge_entry(&planner->rules->merger, change, step->ours, &step->result));
    if (step->verdict == VERDICT_CONFLICT && made && index < made->count && !made->at[index])
        step->verdict = VERDICT_NOTHING;
    return 0;
}

/* Whether our directory has more than the entries that are about to be removed. */
static int has_leftovers(const struct planner *planner, const char *path, size_t removals)
{
    auto_fd int dir = open_in_root(planner->root->dir, path, O_DIRECTORY);
    auto_strings string_list names = {0};
    TRY(dir);
    TRY(list_dir(dir, &names));
    vec_each(name, &names)
        removals += is_draft(*name);
    return names.count > removals;
}

static int resolve_removal(const struct planner *planner, const struct change *change,
                           struct step *step)
{
    int leftovers = has_leftovers(planner, change->path, step->removals);
    TRY(leftovers);
    bool keeps_ours = !step->result->mode || planner->rules->merger.resolution == RESOLVE_OURS;
    if (leftovers)
        step->verdict = keeps_ours ? VERDICT_NOTHING : VERDICT_CONFLICT;
    step->chosen &= !step->holds_leftovers;
    return 0;
}

/* There is something to write in a directory that we no longer have. */
static void resolve_missing_dir(const struct planner *planner, const struct change *change,
                                struct step *step)
{
    enum resolution resolution = planner->rules->merger.resolution;
    bool restores = resolution == RESOLVE_THEIRS && change_has_content(change);
    step->is_dropped = resolution == RESOLVE_OURS;
    step->verdict = restores ? VERDICT_TAKE : step->is_dropped ? VERDICT_NOTHING : VERDICT_CONFLICT;
    if (restores) {
        node_drop(step->result);
        step->result = node_hold(change->new);
    }
}

/* A directory is not made just for what stays behind, and in git's an empty one has a meaning. */
static bool is_made_in_vain(const struct change *change, const struct step *step)
{
    if (!acts(step) || !node_is_dir(step->result) || step->holds_writes)
        return false;
    return change->kind == CHANGE_SETTING || (!step->ours->mode && step->holds_leftovers);
}

/* Children are resolved first, since a directory's fate depends on theirs. */
static int resolve_with_children(const struct planner *planner, size_t index)
{
    const struct change *change = &planner->session->changes.at[index];
    struct step *step = &planner->steps[index];
    if (acts(step) && node_is_dir(step->ours) && !node_is_dir(step->result))
        TRY(resolve_removal(planner, change, step));
    if (is_made_in_vain(change, step))
        step->verdict = VERDICT_NOTHING, step->chosen = step->ours->mode;
    if (step->holds_writes && !node_is_dir(acts(step) ? step->result : step->ours)) {
        /* Settings can be named once the repository is there. */
        if (change_has_content(change))
            resolve_missing_dir(planner, change, step);
        else
            step->is_dropped = true;
    }
    if (change->parent == NO_PARENT)
        return 0;
    struct step *parent = &planner->steps[change->parent];
    parent->holds_leftovers |= !step->chosen;
    parent->holds_writes |=
        (acts(step) && step->result->mode) ||
        (change->kind == CHANGE_REPOSITORY && step->chosen && !change->old->mode && parent->result);
    parent->removals += acts(step) && !step->result->mode && step->ours->mode;
    return 0;
}

static int check_writable(const struct planner *planner, const struct change *change)
{
    auto_fd int parent = open_parent_in_root(planner->root->dir, change->path, O_PATH);
    if (parent >= 0 && faccessat(parent, ".", W_OK | X_OK, AT_EACCESS) < 0)
        return fail_errno("cannot write %s", change->path);
    return 0;
}

static const char *conflict_reason(const struct planner *planner, const struct change *change,
                                   const struct node *ours)
{
    bool is_sync = planner->rules->merger.is_sync;
    if (!ours->mode || !change->new->mode)
        return !ours->mode == is_sync ? "deleted in the sandbox, changed on the host"
                                      : "deleted on the host, changed in the sandbox";
    if ((ours->mode ^ change->new->mode) & S_IFMT)
        return "of another type on each side";
    return change->old->mode ? "changed on both sides" : "added on both sides";
}

const char *change_obstacle(const struct change *change)
{
    return change->kind == CHANGE_TOO_LONG    ? "its path is too long"
           : change->kind == CHANGE_TOO_LARGE ? "the store has no room for a copy"
                                              : NULL;
}

static void note_what_stays(const struct planner *planner, size_t index)
{
    const struct change *change = &planner->session->changes.at[index];
    const struct step *step = &planner->steps[index];
    if (step->withheld)
        note(planner, FATE_WITHHELD, index, step->withheld);
    else if (step->verdict == VERDICT_CONFLICT)
        note(planner, FATE_CONFLICT, index, conflict_reason(planner, change, step->ours));
    else if (change->kind == CHANGE_IGNORED)
        note(planner, FATE_IGNORED, index, NULL);
    else if (change->kind == CHANGE_TOO_LARGE && planner->rules->only_asks &&
             !planner->rules->merger.is_sync)
        note(planner, FATE_WRITTEN, index, NULL);
    else if (change_obstacle(change))
        note(planner, FATE_FAILED, index, change_obstacle(change));
    else if (change->kind == CHANGE_OUTSIDE && strcmp(change->path, SYNC_MARK) != 0 &&
             !path_below(change->path, REPL_RECORDS))
        note(planner, FATE_OUTSIDE, index, NULL);
}

static int add_action(const struct planner *planner, size_t index)
{
    const struct change *change = &planner->session->changes.at[index];
    struct file_plan *plan = planner->plan;
    struct step *step = &planner->steps[index];
    const struct step *above = change->parent == NO_PARENT ? NULL : &planner->steps[change->parent];
    size_t parent = step->action = above ? above->action : NO_PARENT;
    step->is_dropped |= above && above->is_dropped;
    bool waits = step->is_dropped && change->kind == CHANGE_SETTING;
    buffer_add(&plan->accepted, &(char){(char)(step->chosen && !waits)}, 1);
    note_what_stays(planner, index);
    if (!acts(step) || step->is_dropped)
        return 0;
    step->action = plan->actions.count;
    changes_add(&plan->actions, change->path, step->ours, step->result, parent);
    vec_push(&plan->origins, index);
    if (step->verdict == VERDICT_TOUCH ||
        (node_is_dir(step->ours) && step->ours->mode == step->result->mode))
        return 0;
    note(planner,
         step->verdict == VERDICT_TAKE     ? FATE_WRITTEN
         : step->verdict == VERDICT_MERGED ? FATE_MERGED
                                           : FATE_MARKED,
         index, NULL);
    bool is_free = planner->rules->only_asks ||
                   (node_is_dir(step->ours) && node_is_dir(step->result)) ||
                   (parent != NO_PARENT && action_unlocks(&plan->actions.at[parent]));
    return is_free ? 0 : check_writable(planner, change);
}

int paths_check(const struct session *session)
{
    vec_each(path, &session->paths) {
        auto_node struct node *ours = NULL;
        bool known = false;
        vec_each(change, &session->changes)
            known |= path_below(change->path, *path) != NULL;
        if (!known && (root_entry(session->host, *path, &ours) < 0 || !ours->mode ||
                       !path_below(*path, session->workspace)))
            return fail(-ENOENT, "there is no %s in the workspace", *path);
    }
    return 0;
}

static int plan_all(const struct planner *planner, size_t count)
{
    for (size_t i = 0; i < count; i++)
        TRY(judge(planner, i));
    for (size_t i = count; i-- > 0;)
        TRY(resolve_with_children(planner, i));
    for (size_t i = 0; i < count; i++)
        TRY(add_action(planner, i));
    return 0;
}

int files_plan(const struct plan_rules *rules, struct file_plan *plan)
{
    const struct session *session = rules->merger.session;
    size_t count = session->changes.count;
    auto_free struct step *steps = allocate(count, sizeof *steps);
    struct blob_dir *root = rules->merger.is_sync ? session->inside : session->host;
    int result = plan_all(&(struct planner){rules, session, root, steps, plan}, count);
    for (size_t i = 0; i < count; i++) {
        node_drop(steps[i].ours);
        node_drop(steps[i].result);
    }
    return result;
}

int files_list(const struct session *session, struct file_plan *plan)
{
    auto_free struct step *steps = allocate(session->changes.count, sizeof *steps);
    struct planner planner = {&(struct plan_rules){.only_asks = true}, session, NULL, steps, plan};
    for (size_t i = 0; i < session->changes.count; i++) {
        const struct change *change = &session->changes.at[i];
        int status = change->kind == CHANGE_FILE ? change_status(change) : 0;
        TRY(status);
        if (status)
            note(&planner, FATE_WRITTEN, i, NULL);
        else
            note_what_stays(&planner, i);
    }
    return 0;
}

void plan_reject(struct file_plan *plan, const struct session *session, size_t change)
{
    const change_list *changes = &session->changes;
    for (size_t i = change;
         i < changes->count && path_below(changes->at[i].path, changes->at[change].path); i++)
        plan->accepted.at[i] = false;
}

void plan_note_failures(struct file_plan *plan, const struct session *session,
                        const string_list *failures)
{
    auto_free const char **by_change = allocate(session->changes.count, sizeof(char *));
    for (size_t i = 0; i < failures->count; i++)
        if ((by_change[plan->origins.at[i]] = failures->at[i]))
            plan->accepted.at[plan->origins.at[i]] = false;
    vec_each(outcome, &plan->outcomes) {
        if (outcome->change == NO_PARENT || !by_change[outcome->change])
            continue;
        plan->counts[outcome->fate]--;
        plan->counts[outcome->fate = FATE_FAILED]++;
        outcome->reason = copy_string(by_change[outcome->change]);
    }
}
