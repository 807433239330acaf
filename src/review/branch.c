/* commit --branch: the sandbox's HEAD, with one more commit for what is not committed there. That
 * is made by the host's git from a scratch copy of the files, so that the host's filters apply. */
#include "base/io.h"
#include "client/origin.h"
#include "fs/copy/entry.h"
#include "fs/tree/paths.h"
#include "review/guarded.h"
#include "review/ref_apply.h"
#include "review/ref_plan.h"
#include "review/undo_record.h"

struct brancher {
    struct review *review;
    struct repository *repository;
    bool is_models;
    char *ref, *subject;
    struct head start, head; /* of the sandbox: when it was made, and now */
    int tree;                /* the scratch copy */
    buffer present, absent;  /* paths */
    string_list listed;      /* the paths of all changes, sorted */
};

static void brancher_free(struct brancher *brancher)
{
    free(brancher->ref);
    free(brancher->subject);
    head_free(&brancher->start);
    head_free(&brancher->head);
    close_fd(&brancher->tree);
    vec_free(&brancher->present);
    vec_free(&brancher->absent);
    vec_free(&brancher->listed);
}

static int load(struct brancher *brancher, const struct review_request *request)
{
    struct session *session = &brancher->review->session;
    if (session->is_off_host)
        return fail(-ENOTSUP,
                    "its workspace is no directory of the host, so there is no repository "
                    "for a branch; take the work with `deltabox diff`");
    auto_free char *own = host_git_dir(session->workspace);
    auto_free char *common = own ? host_common_dir(own) : NULL;
    if (!own)
        return fail(-ENOENT, "--branch needs the workspace to be the top of a git repository");
    TRY(session_fetch(
        session, request->sandbox,
        &(struct question){FOR_BRANCH, .scope = &request->scope, .repository = common}));
    vec_push(&brancher->review->repositories, (struct repository){0});
    struct repository *repository = brancher->repository = brancher->review->repositories.at;
    int found = repository_load(repository, session, common, "git-branch", false);
    if (found <= 0 || !path_below(own, common))
        return found < 0 ? found : fail(-ENOENT, "the sandbox has no repository any more");
    auto_free char *base_dir = NULL;
    auto_free char *dir = NULL;
    struct git base = git_of_checkout(&repository->base, path_below(own, common), &base_dir),
               theirs = git_of_checkout(&repository->theirs, path_below(own, common), &dir);
    TRY(head_read(&base, &repository->base_refs, &brancher->start));
    return head_read(&theirs, &repository->their_refs, &brancher->head);
}

/* Returns 1 if the branch ends in a commit of ours that the new one has to continue. */
static int check_branch(const struct brancher *brancher, const char *branch)
{
    const struct repository *repository = brancher->repository;
    struct git both = repository_mirror(repository);
    const char *tip = refs_value(&repository->our_refs, brancher->ref);
    auto_vec buffer subject = {0};
    if (*branch == '-' || strcmp(branch, "HEAD") == 0 ||
        git_ask(&both, GIT_ARGS("check-ref-format", brancher->ref), NULL, NULL) != 0)
        return fail(-EINVAL, "\"%.80s\" is not a name for a branch", branch);
    if (branch_is_held(repository, brancher->ref))
        return fail(-EBUSY, "%s is checked out; name another branch, or commit without --branch",
                    branch);
    vec_each(ref, &repository->our_refs.all)
        if (ref_names_clash(ref->name, brancher->ref))
            return fail(-EEXIST, "%s is in the way of %s; name another branch", ref->name, branch);
    if (!*tip || is_ancestor(&both, tip, brancher->head.commit) > 0)
        return 0;
    TRY(git_run(&both, GIT_ARGS("log", "-1", "--format=format:%s", tip, "--"), NULL, &subject));
    if (strcmp(subject.at, brancher->subject) != 0)
        return fail(-EEXIST, "%s has commits that the sandbox lacks; name another branch", branch);
    return 1;
}

static int copy_file(struct brancher *brancher, const char *path, const struct node *node)
{
    const char *shown = session_path(&brancher->review->session, path);
    bool is_present = S_ISREG(node->mode) || S_ISLNK(node->mode);
    buffer_add_string(is_present ? &brancher->present : &brancher->absent, shown);
    if (!is_present)
        return 0;
    auto_fd int dir = make_parents_in_root(brancher->tree, shown);
    TRY(dir);
    TRY(entry_create(dir, node));
    return node->target || fchmodat(dir, node->name, node->mode & S_IRWXU, 0) == 0
               ? 0
               : fail_errno("set the mode of %s", shown);
}

static bool is_in_nested_checkout(const change_list *changes, const struct change *change)
{
    return change->parent != NO_PARENT &&
           (change->is_checkout || is_in_nested_checkout(changes, &changes->at[change->parent]));
}

static int copy_change(struct brancher *brancher, const struct change *change)
{
    struct session *session = &brancher->review->session;
    struct file_plan *files = &brancher->review->files;
    const char *reason = change->kind == CHANGE_FILE ? guard_reason(session, change) : NULL;
    vec_push(&brancher->listed, change->path);
    if (change->kind == CHANGE_IGNORED)
        plan_note(files, session, FATE_IGNORED, change->path, NULL);
    else if (change_obstacle(change))
        plan_note(files, session, FATE_FAILED, change->path, change_obstacle(change));
    else if (change->parent != NO_PARENT && change->is_checkout)
        plan_note(files, session, FATE_WITHHELD, change->path, "it is another repository");
    else if (change->kind != CHANGE_FILE || is_in_nested_checkout(&session->changes, change))
        return 0;
    else if (reason && (brancher->is_models || !guard_is_lifted(session, change)))
        plan_note(files, session, FATE_WITHHELD, change->path, reason);
    else if (!node_is_dir(change->new) || (change->old->mode && !node_is_dir(change->old)))
        return copy_file(brancher, change->path, change->new);
    return 0;
}

/* A file that was committed and then put back as it was at the start is no change to the keeper. */
static int copy_reverted(struct brancher *brancher)
{
    const struct session *session = &brancher->review->session;
    struct selection chosen = {session->paths, session->excluded, .global_ignores = ""};
    struct git both = repository_mirror(brancher->repository);
    auto_vec buffer paths = {0};
    if (!*brancher->start.commit || !*brancher->head.commit)
        return 0;
    TRY(git_run(&both,
                GIT_ARGS("diff-tree", "-r", "-z", "--name-only", "--diff-filter=d",
                         "--ignore-submodules", brancher->start.commit, brancher->head.commit),
                NULL, &paths));
    string_list_sort(&brancher->listed);
    size_t at = 0;
    for (char *name; (name = next_piece(&paths, &at, 0));) {
        auto_free char *path = path_resolve(session->workspace, name);
        auto_node struct node *now = NULL;
        if (!path_below(path, session->workspace) || selection_leaves_out(&chosen, path) ||
            (brancher->listed.count && bsearch(&path, brancher->listed.at, brancher->listed.count,
                                               sizeof path, compare_strings)))
            continue;
        TRY(root_entry(session->inside, path, &now));
        if (!guard_reason(session, &(struct change){path, now, now, NO_PARENT, CHANGE_FILE, false}))
            TRY(copy_file(brancher, path, now));
    }
    return 0;
}

static int ask_for_oid(const struct git *git, const char *const *arguments, char oid[OID_SIZE])
{
    auto_vec buffer text = {0};
    TRY(git_run(git, arguments, NULL, &text));
    format_into(oid, OID_SIZE, "%.*s", (int)strcspn(text.at, "\n"), text.at);
    return 0;
}

#define PLAIN_INDEX "-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false"

static int write_tree(const struct brancher *brancher, char tree[OID_SIZE])
{
    const char *scratch = brancher->review->session.scratch_path, *head = brancher->head.commit;
    auto_free char *files = path_resolve(scratch, "tree");
    auto_free char *index = path_resolve(scratch, "index");
    struct git git = {brancher->repository->path, files, index, .is_hosts = true};
    TRY(git_run(&git, GIT_ARGS(PLAIN_INDEX, "read-tree", *head ? head : "--empty"), NULL, NULL));
    TRY(git_run(&git, GIT_ARGS(PLAIN_INDEX, "update-index", "-z", "--force-remove", "--stdin"),
                &brancher->absent, NULL));
    TRY(git_run(&git,
                GIT_ARGS(PLAIN_INDEX, "-c", "core.fsync=loose-object", "-c",
                         "core.fsyncMethod=batch", "update-index", "-z", "--add", "--replace",
                         "--stdin"),
                &brancher->present, NULL));
    return ask_for_oid(&git, GIT_ARGS(PLAIN_INDEX, "-c", "core.fsync=loose-object", "write-tree"),
                       tree);
}

static int make_commit(const struct brancher *brancher, const char *tree,
                       const char *const parents[2], char commit[OID_SIZE])
{
    const struct git *git = &brancher->repository->ours;
    bool is_known = git_ask(git, GIT_ARGS("var", "GIT_COMMITTER_IDENT"), NULL, NULL) == 0;
    const char *arguments[16] = {"-c",
                                 "user.name=deltabox",
                                 "-c",
                                 "user.email=deltabox@localhost",
                                 "-c",
                                 "core.fsync=loose-object",
                                 "commit-tree",
                                 "-m",
                                 brancher->subject,
                                 tree};
    for (size_t i = 0, count = 10; i < 2; i++)
        if (*parents[i])
            arguments[count++] = "-p", arguments[count++] = parents[i];
    return ask_for_oid(git, arguments + (is_known ? 4 : 0), commit);
}

static int add_commit(const struct brancher *brancher, struct ref_step *step, bool continues)
{
    const struct git *git = &brancher->repository->ours;
    const char *head = brancher->head.commit;
    bool has_head = continues && is_ancestor(git, head, step->old) > 0;
    const char *parents[] = {continues ? step->old : "", has_head ? "" : head};
    const char *only = *parents[0] && *parents[1] ? "" : continues ? step->old : head;
    char tree[OID_SIZE], known[OID_SIZE] = "";
    TRY(write_tree(brancher, tree));
    if (*only)
        TRY(ask_for_oid(git, GIT_ARGS("rev-parse", SHORT_TEXT("%s^{tree}", only)), known));
    if (strcmp(tree, known) == 0)
        return format_into(step->new, OID_SIZE, "%s", only), 0;
    return make_commit(brancher, tree, parents, step->new);
}

static int write_branch(const struct brancher *brancher, struct undo_record *record, bool continues)
{
    struct review *review = brancher->review;
    struct repository *repository = brancher->repository;
    struct ref_step *step = repository->steps.at;
    TRY(repository_check_locks(repository));
    /* Only the new commit will follow the branch's tip then, and not the sandbox's HEAD. */
    if (continues)
        *step->old = 0;
    TRY(repository_receive(repository, &review->session, NULL));
    format_into(step->old, OID_SIZE, "%s", refs_value(&repository->our_refs, step->target));
    TRY(add_commit(brancher, step, continues));
    if (strcmp(step->old, step->new) == 0) {
        free(step->target);
        *step =
            (struct ref_step){step->name, .fate = REF_KEPT, .reason = "it has the work already"};
        return 0;
    }
    TRY(steps_describe(repository));
    TRY(repository_find_footings(repository));
    TRY(undo_record_write(record, review));
    review->is_done = true;
    return repository_apply(repository, brancher->subject);
}

int review_branch(const struct review_request *request, struct review *review)
{
    scoped(undo_record_end) struct undo_record record = UNDO_RECORD_NONE;
    scoped(brancher_free) struct brancher brancher = {
        review, .is_models = request->is_models, .tree = -1,
        .ref = format_string("refs/heads/%s", request->branch),
        .subject = format_string("Uncommitted work of the sandbox %s", request->name)};
    int continues;
    TRY(session_begin(&review->session, request->sandbox));
    TRY(undo_record_begin(&record, &review->session));
    TRY(load(&brancher, request));
    TRY(paths_check(&review->session));
    TRY(host_settings_read(&review->session.settings, review->session.workspace));
    TRY(continues = check_branch(&brancher, request->branch));
    TRY(brancher.tree = make_dir(review->session.scratch->dir, "tree"));
    vec_each(change, &review->session.changes)
        TRY(copy_change(&brancher, change));
    TRY(copy_reverted(&brancher));
    struct repository *repository = brancher.repository;
    bool exists = refs_find(&repository->our_refs, brancher.ref);
    step_write(
        repository,
        repository_add_step(repository, exists ? REF_ADVANCED : REF_CREATED, brancher.ref, NULL),
        brancher.ref, brancher.head.commit);
    int result = request->dry_run ? 0 : write_branch(&brancher, &record, continues);
    repository_restore_owner(repository);
    return result;
}
