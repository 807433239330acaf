/* Takes back the last commit. Objects stay, and so does each ref, HEAD and index entry that is no
 * longer as the commit left it. */
#include "base/fault.h"
#include "base/io.h"
#include "review/old_record.h"
#include "review/ref_apply.h"
#include "review/undo_record.h"

static bool same(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static const struct ref_step *step_for(const struct repository *done, const char *name)
{
    vec_each(step, &done->steps)
        if (same(step->target, name))
            return step;
    return NULL;
}

static bool has_object(const struct repository *repository, const char *oid)
{
    return !*oid || git_ask(&repository->ours, GIT_ARGS("cat-file", "-e", oid), NULL, NULL) == 0;
}

/* Whether the branch that a checkout is to return to will be where it was, and free. */
static bool can_return(const struct repository *done, const struct repository *undo,
                       const struct checkout *checkout, const struct head *now)
{
    const struct head *before = &checkout->before;
    if (is_oid(before->name) || !*before->name)
        return has_object(undo, before->commit);
    const struct ref_step *step = step_for(done, before->name);
    const char *value = refs_value(&undo->our_refs, before->name);
    return same(step && same(value, step->new) ? step->old : value, before->commit) &&
           (same(now->name, before->name) || !branch_is_held(undo, before->name));
}

/* A commit that was killed may have left it as before, as after, or in between. */
static int plan_checkout(const struct repository *done, struct repository *undo,
                         const struct checkout *checkout)
{
    const struct head *before = &checkout->before, *after = &checkout->after;
    auto_free char *dir = NULL;
    struct git git = git_of_checkout(&undo->ours, checkout->name, &dir);
    scoped(head_free) struct head now = {0};
    TRY(head_read(&git, &undo->our_refs, &now));
    bool is_ours = (same(now.name, after->name) && same(now.commit, after->commit)) ||
                   same(now.name, before->name) || (!*before->name && !*now.commit);
    if (!*now.name || !is_ours || checkout_is_busy(dir) || !can_return(done, undo, checkout, &now))
        return 0;
    struct checkout back = {copy_string(checkout->name),
                            checkout->work_tree ? copy_string(checkout->work_tree) : NULL,
                            now,
                            *before,
                            {0}};
    back.before.name = copy_string(now.name);
    back.after.name = copy_string(*before->name ? before->name : now.name);
    vec_each(edit, &checkout->edits)
        edits_add(&back.edits, edit->path, edit->new, edit->old);
    vec_push(&undo->checkouts, back);
    return 0;
}

static void plan_ref(struct repository *undo, const struct ref_step *step)
{
    const char *now = refs_value(&undo->our_refs, step->target);
    bool is_free = !branch_is_held(undo, step->target);
    vec_each(checkout, &undo->checkouts)
        is_free |= same(checkout->before.name, step->target);
    if (same(now, step->old))
        return;
    if (!same(now, step->new) || !has_object(undo, step->old))
        repository_add_step(undo, REF_KEPT, step->target, "the host has moved it since");
    else if (!is_free)
        repository_add_step(undo, REF_KEPT, step->target, "it is in use in a checkout");
    else
        step_write(
            undo,
            repository_add_step(undo, *step->old ? REF_MOVED : REF_REMOVED, step->target, NULL),
            step->target, step->old);
}

/* The host may have deleted or reset a branch of its own since, as ours has those commits too. */
static int would_orphan(const struct repository *done, const struct repository *undo)
{
    auto_vec buffer revisions = {0};
    auto_vec buffer orphans = {0};
    vec_each(commit, &done->footings)
        buffer_print(&revisions, "%s\n", *commit);
    vec_each(ref, &undo->our_refs.all)
        if (*repository_value_after(undo, ref->name))
            buffer_print(&revisions, "^%s\n", repository_value_after(undo, ref->name));
    vec_each(checkout, &undo->checkouts)
        if (is_oid(checkout->after.name))
            buffer_print(&revisions, "^%s\n", checkout->after.name);
    if (done->footings.count)
        TRY(git_run(&undo->ours, GIT_ARGS("rev-list", "-1", "--ignore-missing", "--stdin"),
                    &revisions, &orphans));
    return orphans.count > 0;
}

static void keep_all(struct repository *undo)
{
    scoped(repository_free) struct repository planned = *undo;
    *undo = (struct repository){.path = copy_string(planned.path), .change = NO_PARENT};
    vec_each(step, &planned.steps)
        repository_add_step(undo, REF_KEPT, step->name,
                            step->reason ? step->reason : "commits of the host would be lost");
}

/* Turns what a commit did into the plan that takes it back. */
static int reverse(struct repository *repository)
{
    scoped(repository_free) struct repository done = *repository;
    char *path = copy_string(done.path);
    *repository = (struct repository){path, NO_PARENT, .ours = {path, .is_hosts = true}};
    auto_free char *head = read_line(path, "HEAD");
    if (!head)
        return 0;
    TRY(repository_read_ours(repository));
    vec_each(checkout, &done.checkouts)
        TRY(plan_checkout(&done, repository, checkout));
    vec_each(step, &done.steps)
        plan_ref(repository, step);
    int orphans = would_orphan(&done, repository);
    if (orphans > 0)
        keep_all(repository);
    return orphans < 0 ? orphans : 0;
}

static int plan(const struct review_request *request, struct undo_record *record,
                struct review *review)
{
    auto_vec buffer reached = {0};
    struct plan_rules rules = {{&review->session, 0, false}, GUARD_NOTHING, false, &reached};
    change_list *changes = &review->session.changes;
    int version = undo_record_read(record, review, &reached);
    TRY(version);
    TRY(resolution_parse(request->conflicts, false, &rules.merger.resolution));
    if (version == 1)
        TRY(old_record_make_safe(review));
    for (size_t i = 0; i < reached.count && i < changes->count; i++)
        if (reached.at[i] == ACTION_FAILED)
            changes->at[i].kind = CHANGE_UNCHOSEN;
    vec_each(repository, &review->repositories)
        TRY(reverse(repository));
    return files_plan(&rules, &review->files);
}

int review_undo(const struct review_request *request, struct review *review)
{
    scoped(undo_record_end) struct undo_record record = UNDO_RECORD_NONE;
    if (request->scope.paths.count || request->scope.excluded.count || request->branch)
        return fail(-EINVAL, "--undo takes back a whole commit, and no paths");
    TRY(sandbox_name_check(request->name));
    TRY(session_open(&review->session));
    review->session.name = copy_string(request->name);
    TRY(undo_record_begin(&record, &review->session));
    TRY(plan(request, &record, review));
    if (review->files.counts[FATE_CONFLICT] || request->dry_run)
        return 0;
    TRY(review_check_locks(review));
    /* The base goes first. If it stayed ahead of the host, the work would count as committed. */
    if (request->sandbox)
        TRY(review_tell_keeper(request->sandbox, record.name, true, &(buffer){0}));
    size_t failed = review->files.counts[FATE_FAILED];
    TRY(review_apply_files(review, NULL));
    vec_each(repository, &review->repositories) {
        int result = repository_apply(repository, "deltabox commit --undo");
        repository_restore_owner(repository);
        review_note_result(review, repository, result);
    }
    fault_point("commit-applied");
    return review->files.counts[FATE_FAILED] > failed
               ? 0
               : undo_record_remove(&record, &review->session);
}
