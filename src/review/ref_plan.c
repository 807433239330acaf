/* Nothing that our side can reach may become unreachable. So a ref of ours moves only forward, and
 * what cannot be had that way is set aside under another name. A sync may also follow a ref that
 * the host has rewritten, if the sandbox has not moved it. */
#include "review/ref_plan.h"

#include "base/io.h"
#include "fs/tree/paths.h"

enum { STEPS_DESCRIBED = 20, SUBJECTS = 5 };

struct planner {
    const struct session *session;
    struct repository *repository;
    struct git both;
    string_list movable; /* branches that are checked out, and whose checkout follows */
};

static bool same(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static bool is_blocked(const struct repository *repository, const char *name)
{
    vec_each(ref, &repository->our_refs.all)
        if (ref_names_clash(ref->name, name))
            return true;
    vec_each(step, &repository->steps)
        if (step->target && (same(step->target, name) || ref_names_clash(step->target, name)))
            return true;
    return false;
}

static const char *short_name(const char *name)
{
    const char *kind = strchr(name, '/'), *rest = kind ? strchr(kind + 1, '/') : NULL;
    return rest ? rest + 1 : name;
}

/* deltabox/SANDBOX/BRANCH, then with a number, and at last with no slash that could be in the way.
 */
static char *aside_name(const struct planner *planner, const char *name, unsigned attempt)
{
    enum { WITH_SLASHES = 100 };
    const char *number = attempt > 1 ? SHORT_TEXT("-%u", attempt) : "";
    int kind = (int)(short_name(name) - name);
    auto_free char *owner = copy_string(planner->session->name);
    for (char *dot = owner; (dot = strchr(dot, '.')); dot++)
        if (!dot[1] || dot[1] == '.' || same(dot, ".lock"))
            *dot = '_';
    char *aside =
        planner->repository->is_sync
            ? format_string("refs/remotes/host/%s%s", name + kind, number)
            : format_string("%.*sdeltabox/%s/%s%s", kind, name, owner, name + kind, number);
    size_t start = planner->repository->is_sync ? strlen("refs/remotes/") : (size_t)kind;
    for (char *slash = aside + start; attempt > WITH_SLASHES && (slash = strchr(slash, '/'));)
        *slash = '-';
    return aside;
}

/* The first such name that is free, or that this continues. */
static int set_aside(const struct planner *planner, const char *name, const char *oid,
                     const char *reason)
{
    struct repository *repository = planner->repository;
    for (unsigned attempt = 1;; attempt++) {
        auto_free char *target = aside_name(planner, name, attempt);
        const char *old = refs_value(&repository->our_refs, target);
        int is_there =
            *old && !repository->is_sync ? is_ancestor(&planner->both, oid, old) : same(oid, old);
        if (is_there)
            return is_there < 0 ? is_there : 0;
        int fits = !is_blocked(repository, target) && !branch_is_held(repository, target);
        if (fits && *old && !repository->is_sync)
            TRY(fits = is_branch(name) ? is_ancestor(&planner->both, old, oid) : 0);
        if (fits)
            return step_write(repository,
                              repository_add_step(repository, REF_SET_ASIDE, name, reason), target,
                              oid),
                   0;
    }
}

static int take(const struct planner *planner, const struct ref *ref, enum ref_fate fate)
{
    struct repository *repository = planner->repository;
    if (fate == REF_CREATED && is_blocked(repository, ref->name))
        return set_aside(planner, ref->name, ref->oid, "another ref is in the way of its name");
    if (branch_is_held(repository, ref->name) && !string_list_has(&planner->movable, ref->name))
        return set_aside(planner, ref->name, ref->oid, "it is in use in a checkout");
    step_write(repository, repository_add_step(repository, fate, ref->name, NULL), ref->name,
               ref->oid);
    return 0;
}

static int keep(const struct planner *planner, const char *name, const char *reason)
{
    return repository_add_step(planner->repository, REF_KEPT, name, reason), 0;
}

/* The base also has what an earlier commit could only set aside, which the host has not rewritten.
 */
static int follows_rewrite(const struct planner *planner, const char *base, const char *ours)
{
    if (!planner->repository->is_sync || !same(base, ours))
        return 0;
    int is_aside = is_reachable(&planner->both, ours, &planner->repository->their_refs,
                                "refs/heads/deltabox/");
    return is_aside < 0 ? is_aside : !is_aside;
}

/* Both sides have the branch, and theirs has moved. */
static int plan_moved(const struct planner *planner, const struct ref *ref, const char *base,
                      const char *ours)
{
    int is_ahead = is_ancestor(&planner->both, ours, ref->oid), we_went_back = 0, follows,
        is_behind;
    TRY(is_ahead);
    if (is_ahead && *base && !same(ours, base))
        TRY(we_went_back = is_ancestor(&planner->both, ours, base));
    if (is_ahead && !we_went_back)
        return take(planner, ref, REF_ADVANCED);
    TRY(follows = follows_rewrite(planner, base, ours));
    if (follows)
        return take(planner, ref, REF_MOVED);
    TRY(is_behind = is_ancestor(&planner->both, ref->oid, ours));
    if (is_behind)
        return same(ours, base) && !planner->repository->is_sync
                   ? keep(planner, ref->name, "moved back in the sandbox")
                   : 0;
    return set_aside(planner, ref->name, ref->oid,
                     same(ours, base) ? "it was rewritten"
                     : *base          ? "both sides moved it"
                                      : "both sides made it");
}

/* What the sandbox says of a remote is not taken: the host can fetch. Nor is refs/replace. */
static int plan_ref(const struct planner *planner, const struct ref *ref)
{
    const struct repository *repository = planner->repository;
    const char *base = refs_value(&repository->base_refs, ref->name),
               *ours = refs_value(&repository->our_refs, ref->name);
    bool is_tag = path_below(ref->name, "refs/tags"),
         is_remote = path_below(ref->name, "refs/remotes");
    if (same(ref->oid, base) || same(ref->oid, ours) || same(ref->name, "refs/stash"))
        return 0;
    if (repository->is_sync && !is_branch(ref->name))
        return (is_remote || same(ours, base)) && !is_blocked(repository, ref->name)
                   ? take(planner, ref, *ours ? REF_MOVED : REF_CREATED)
                   : 0;
    if (!is_branch(ref->name) && !is_tag && !path_below(ref->name, "refs/notes"))
        return is_remote ? 0 : keep(planner, ref->name, "only branches, tags and notes come home");
    if (!*ours)
        return *base ? set_aside(planner, ref->name, ref->oid, "the other side deleted it")
                     : take(planner, ref, REF_CREATED);
    return is_tag ? set_aside(planner, ref->name, ref->oid, "the host has another such tag")
                  : plan_moved(planner, ref, base, ours);
}

/* Branches that are checked out come second, when it is known which checkouts follow. */
static int plan_refs(const struct planner *planner, bool held)
{
    const struct repository *repository = planner->repository;
    vec_each(ref, &repository->their_refs.all)
        if (!same(ref->oid, refs_value(&repository->base_refs, ref->name)) &&
            branch_is_held(repository, ref->name) == held)
            TRY(plan_ref(planner, ref));
    return 0;
}

static void note_deletions(const struct planner *planner)
{
    const struct repository *repository = planner->repository;
    vec_each(ref, &repository->base_refs.all)
        if (!refs_find(&repository->their_refs, ref->name) && !same(ref->name, "refs/stash") &&
            !path_below(ref->name, "refs/remotes") && refs_find(&repository->our_refs, ref->name))
            keep(planner, ref->name, "deleted in the sandbox");
}

/* Each line of the stash's log has the entry as its second word. */
static void read_stashes(const struct git *side, const struct refs *refs, string_list *stashes)
{
    auto_free char *path = path_resolve(side->dir, "logs/refs/stash");
    auto_vec buffer log = {0};
    size_t at = 0;
    if (!*refs_value(refs, "refs/stash"))
        return;
    vec_push(stashes, copy_string(refs_value(refs, "refs/stash")));
    /* A reftable has the log too, and git reads it only where it has the objects. */
    if (read_file(AT_FDCWD, path, &log) < 0)
        git_ask(side, GIT_ARGS("log", "-g", "--format=- %H", "refs/stash", "--"), NULL, &log);
    for (char *line; (line = next_piece(&log, &at, '\n'));) {
        const char *oid = strsep(&line, " ") ? strsep(&line, " ") : NULL;
        if (oid && is_oid(oid) && !string_list_has(stashes, oid))
            vec_push(stashes, copy_string(oid));
    }
}

static int plan_stashes(const struct planner *planner)
{
    const struct repository *repository = planner->repository;
    auto_strings string_list base = {0};
    auto_strings string_list theirs = {0};
    auto_strings string_list ours = {0};
    read_stashes(&repository->base, &repository->base_refs, &base);
    read_stashes(&repository->theirs, &repository->their_refs, &theirs);
    read_stashes(&repository->ours, &repository->our_refs, &ours);
    vec_each(oid, &theirs)
        if (!string_list_has(&base, *oid) && !string_list_has(&ours, *oid))
            TRY(set_aside(planner, SHORT_TEXT("refs/heads/stash-%.7s", *oid), *oid,
                          "it is a stash, for `git stash apply`"));
    vec_each(oid, &base)
        if (!string_list_has(&theirs, *oid) && string_list_has(&ours, *oid))
            return keep(planner, "refs/stash", "dropped in the sandbox");
    return 0;
}

struct heads {
    struct head base, theirs, ours;
};

static void heads_free(struct heads *heads)
{
    head_free(&heads->base);
    head_free(&heads->theirs);
    head_free(&heads->ours);
}

static int read_head_of(const struct git *side, const char *name, const struct refs *refs,
                        struct head *head)
{
    auto_free char *dir = NULL;
    struct git git = git_of_checkout(side, name, &dir);
    return head_read(&git, refs, head);
}

/* A commit that was killed may have advanced our branch already, or just made the repository. */
static bool is_unmoved(const struct repository *repository, const struct heads *heads)
{
    if (!*heads->base.name)
        return !*heads->ours.commit;
    return same(heads->ours.name, heads->base.name) &&
           (same(heads->ours.commit, heads->base.commit) ||
            same(heads->ours.commit, refs_value(&repository->their_refs, heads->ours.name)));
}

/* Whether our HEAD can go where theirs went. Returns 1, 0 or an error. */
static int can_switch(const struct planner *planner, const struct heads *heads)
{
    const struct repository *repository = planner->repository;
    const struct head *theirs = &heads->theirs, *ours = &heads->ours;
    if (same(theirs->name, heads->base.name) || !is_unmoved(repository, heads) ||
        !same(repository_value_after(repository, theirs->name), theirs->commit) ||
        branch_is_held(repository, theirs->name))
        return 0;
    if (!is_oid(ours->name))
        return 1;
    int is_kept = *theirs->commit ? is_ancestor(&planner->both, ours->commit, theirs->commit) : 0;
    return is_kept ? is_kept
                   : is_reachable(&planner->both, ours->commit, &repository->our_refs, "");
}

/* Commits that only a detached HEAD has get a branch, if that HEAD does not come home. */
static int save_detached(const struct planner *planner, const struct heads *heads)
{
    const struct repository *repository = planner->repository;
    const char *commit = heads->theirs.name;
    if (repository->is_sync || !is_oid(commit) || same(commit, heads->base.commit))
        return 0;
    int is_kept = is_reachable(&planner->both, commit, &repository->our_refs, "");
    if (!is_kept)
        is_kept = is_reachable(&planner->both, commit, &repository->their_refs, "refs/heads/");
    TRY(is_kept);
    return is_kept ? 0 : set_aside(planner, "refs/heads/detached", commit, "it is on no branch");
}

/* On either side. A mirror shows a rebase, and for a sync the sandbox itself shows the rest. */
static bool is_busy(const struct planner *planner, const char *name)
{
    const struct repository *repository = planner->repository;
    auto_free char *hosts = format_string("%s%s", repository->path, name);
    auto_free char *inside =
        repository->is_sync ? format_string("%s%s", FD_PATH(planner->session->inside->dir), hosts)
                            : format_string("%s%s", repository->mirror, name);
    return checkout_is_busy(hosts) || checkout_is_busy(inside);
}

static void follow(struct planner *planner, const char *name, char *work_tree,
                   const struct head *ours, const char *after)
{
    struct checkout checkout = {copy_string(name), work_tree, *ours, {copy_string(after), ""}, {0}};
    checkout.before.name = copy_string(ours->name);
    vec_push(&planner->repository->checkouts, checkout);
    vec_push(&planner->movable, copy_string(ours->name));
}

static int plan_checkout(struct planner *planner, const char *name)
{
    const struct repository *repository = planner->repository;
    scoped(heads_free) struct heads heads = {0};
    TRY(read_head_of(&repository->base, name, &repository->base_refs, &heads.base));
    TRY(read_head_of(&repository->theirs, name, &repository->their_refs, &heads.theirs));
    TRY(read_head_of(&repository->ours, name, &repository->our_refs, &heads.ours));
    bool is_made = repository->is_new && !*name;
    bool may_follow =
        *heads.theirs.name && (is_made || *heads.ours.name) && !is_busy(planner, name);
    auto_free char *work_tree =
        may_follow ? work_tree_of(planner->session, repository->path, name) : NULL;
    int follows = work_tree || is_made;
    if (follows && !same(heads.theirs.name, heads.ours.name))
        TRY(follows = can_switch(planner, &heads));
    if (!follows)
        return save_detached(planner, &heads);
    follow(planner, name, work_tree ? copy_string(work_tree) : NULL, &heads.ours,
           heads.theirs.name);
    return 0;
}

/* The index follows only where both sides end on one commit. */
static int plan_index(const struct repository *repository, struct checkout *checkout)
{
    auto_free char *base_dir = NULL;
    auto_free char *their_dir = NULL;
    auto_free char *our_dir = NULL;
    struct git base = git_of_checkout(&repository->base, checkout->name, &base_dir),
               theirs = git_of_checkout(&repository->theirs, checkout->name, &their_dir),
               ours = git_of_checkout(&repository->ours, checkout->name, &our_dir);
    const char *name = checkout->after.name;
    if (!checkout->work_tree ||
        !same(checkout->after.commit,
              is_oid(name) ? name : refs_value(&repository->their_refs, name)))
        return 0;
    bool moves = !same(checkout->before.commit, checkout->after.commit);
    return staging_plan(&base, &theirs, &ours, moves ? checkout->before.commit : NULL,
                        &checkout->edits);
}

static int plan_all(struct planner *planner, bool with_index)
{
    struct repository *repository = planner->repository;
    auto_strings string_list names = {0};
    TRY(plan_refs(planner, false));
    checkouts_list(repository->theirs.dir, &names);
    vec_each(name, &names)
        TRY(plan_checkout(planner, *name));
    TRY(plan_refs(planner, true));
    vec_each(checkout, &repository->checkouts) {
        format_into(checkout->after.commit, OID_SIZE, "%s",
                    repository_value_after(repository, checkout->after.name));
        if (with_index)
            TRY(plan_index(repository, checkout));
    }
    if (repository->is_sync)
        return 0;
    note_deletions(planner);
    return plan_stashes(planner);
}

static int describe(const struct repository *repository, struct ref_step *step)
{
    struct git both = repository_mirror(repository);
    auto_vec buffer known = {0};
    auto_vec buffer log = {0};
    vec_each(ref, &repository->our_refs.all)
        if (!*step->old || !path_below(ref->name, "refs/heads/deltabox"))
            buffer_print(&known, "^%s\n", ref->oid);
    if (*step->old)
        buffer_print(&known, "^%s\n", step->old);
    TRY(git_run(
        &both,
        GIT_ARGS("log", "--format=%<(72,trunc)%s", step->new, "--ignore-missing", "--stdin", "--"),
        &known, &log));
    size_t at = 0;
    for (char *line; (line = next_piece(&log, &at, '\n')); step->commits++) {
        for (size_t end = strlen(line); end && line[end - 1] == ' ';)
            line[--end] = 0;
        if (step->subjects.count < SUBJECTS)
            vec_push(&step->subjects, copy_string(line));
    }
    return 0;
}

int steps_describe(struct repository *repository)
{
    size_t described = 0;
    vec_each(step, &repository->steps)
        if (step->target && is_branch(step->name) && described++ < STEPS_DESCRIBED)
            TRY(describe(repository, step));
    return 0;
}

static int plan_one(const struct session *session, size_t index, bool is_sync, bool with_index,
                    struct repository *repository)
{
    const struct change *change = &session->changes.at[index];
    int found =
        repository_load(repository, session, change->path, SHORT_TEXT("git-%zu", index), is_sync);
    struct planner planner = {session, repository, repository_mirror(repository), {0}};
    repository->change = index;
    if (found == 0 && !is_sync && node_is_dir(change->old) && !node_is_dir(change->new))
        return keep(&planner, "", "deleted in the sandbox");
    int result = found > 0 ? plan_all(&planner, with_index) : found;
    string_list_free(&planner.movable);
    return result < 0 ? result : steps_describe(repository);
}

/* A path that only leads into a git directory, such as that of a hook, does not choose its refs. */
static bool is_chosen(const struct session *session, const char *path)
{
    auto_free char *own = path_resolve(session->workspace, ".git");
    path = path_below(path, session->workspace) ? path : own;
    return (!session->paths.count || path_below_any(path, &session->paths)) &&
           !path_below_any(path, &session->excluded);
}

static void reject_data(const struct session *session, size_t index, struct file_plan *files)
{
    const change_list *changes = &session->changes;
    for (size_t i = index;
         i < changes->count && path_below(changes->at[i].path, changes->at[index].path); i++)
        if (!change_has_content(&changes->at[i]))
            files->accepted.at[i] = false;
}

int repositories_plan(const struct session *session, bool is_sync, bool with_index,
                      struct file_plan *files, repository_list *repositories)
{
    for (size_t i = 0; i < session->changes.count; i++) {
        const struct change *change = &session->changes.at[i];
        struct repository repository;
        if (change->kind != CHANGE_REPOSITORY)
            continue;
        if (!is_chosen(session, change->path)) {
            reject_data(session, i, files);
        } else if (plan_one(session, i, is_sync, with_index, &repository) == 0) {
            vec_push(repositories, repository);
        } else {
            plan_note(files, session, FATE_FAILED, change->path, error_text());
            plan_reject(files, session, i);
            repository_free(&repository);
        }
    }
    return 0;
}
