#include "review/ref_apply.h"

#include "base/fault.h"
#include "base/io.h"
#include "fs/tree/paths.h"
#include "review/lfs.h"

static int check_lock(const char *dir, const char *checkout, const char *name)
{
    auto_free char *path = format_string("%s%s/%s.lock", dir, checkout, name);
    if (access(path, F_OK) < 0)
        return 0;
    return fail(-EBUSY,
                "nothing was written: git holds %s. Try again when it is done, or remove that "
                "file if no git runs",
                path);
}

int repository_check_locks(const struct repository *repository)
{
    vec_each(step, &repository->steps) {
        if (step->target)
            TRY(check_lock(repository->path, "", step->target));
        if (step->fate == REF_REMOVED)
            TRY(check_lock(repository->path, "", "packed-refs"));
    }
    vec_each(checkout, &repository->checkouts) {
        bool moves = strcmp(checkout->before.commit, checkout->after.commit) != 0;
        if (moves || strcmp(checkout->before.name, checkout->after.name) != 0)
            TRY(check_lock(repository->path, checkout->name, "HEAD"));
        if (moves || checkout->edits.count)
            TRY(check_lock(repository->path, checkout->name, "index"));
    }
    return 0;
}

/* A shallow clone has commits whose parents it lacks. */
static int copy_shallow(const struct repository *repository)
{
    auto_free char *from = path_resolve(repository->mirror, "shallow");
    auto_free char *to = path_resolve(repository->path, "shallow");
    auto_vec buffer text = {0};
    if (read_file(AT_FDCWD, from, &text) < 0)
        return 0;
    if (strspn(text.at, "0123456789abcdef\n") != text.count)
        return fail(-EBADMSG, "its list of shallow commits is damaged");
    return write_file(AT_FDCWD, to, text.at);
}

static int make_repository(const struct repository *repository, const struct session *session)
{
    const struct checkout *first = repository->checkouts.count ? repository->checkouts.at : NULL;
    auto_fd int parent = make_parents_in_root(session->host->dir, repository->path);
    TRY(parent);
    struct git git = repository->ours;
    git.work_tree = first ? first->work_tree : NULL;
    TRY(git_run(&git,
                GIT_ARGS("init", "-q",
                         repository->is_sha256 ? "--object-format=sha256" : "--object-format=sha1",
                         git.work_tree ? "-q" : "--bare"),
                NULL, NULL));
    return copy_shallow(repository);
}

static void list_wanted(const struct repository *repository, buffer *tips, buffer *blobs)
{
    vec_each(step, &repository->steps)
        if (*step->new)
            buffer_print(tips, "%s\n", step->new);
    vec_each(checkout, &repository->checkouts) {
        if (is_oid(checkout->after.name))
            buffer_print(tips, "%s\n", checkout->after.name);
        vec_each(edit, &checkout->edits)
            if (edit_object(edit->new) && !edit->skips_worktree)
                buffer_print(blobs, "%s\n", edit_object(edit->new));
    }
}

/* The host does not know the sandbox's own commits, and would send all that lies below them. */
static void add_fork_point(const struct repository *repository, const struct ref_step *step,
                           buffer *tips)
{
    const char *ours = refs_value(&repository->our_refs, step->name);
    auto_vec buffer point = {0};
    if (step->fate == REF_SET_ASIDE && *ours &&
        git_ask(&repository->ours, GIT_ARGS("merge-base", ours, step->new), NULL, &point) == 0)
        buffer_add(tips, point.at, point.count);
}

/* Of our tips, those that their side has too. A mirror has all of the host's. */
static int list_common(const struct repository *repository, buffer *revisions)
{
    auto_vec buffer tips = {0};
    auto_vec buffer found = {0};
    vec_each(ref, &repository->our_refs.all)
        buffer_print(&tips, "%s\n", ref->oid);
    vec_each(checkout, &repository->checkouts)
        if (is_oid(checkout->before.name))
            buffer_print(&tips, "%s\n", checkout->before.name);
    if (repository->is_sync) {
        vec_each(step, &repository->steps)
            add_fork_point(repository, step, &tips);
        TRY(git_run(&repository->theirs, GIT_ARGS("cat-file", "--batch-check=%(objectname)"), &tips,
                    &found));
    }
    size_t at = 0;
    for (char *line; (line = next_piece(repository->is_sync ? &found : &tips, &at, '\n'));)
        if (is_oid(line))
            buffer_print(revisions, "^%s\n", line);
    return 0;
}

/* The sandbox's pack is untrusted: git works out each object's name anew, and checks its form. */
static int send_pack(const struct repository *repository, const struct session *session,
                     const buffer *revisions, char **name)
{
    enum { COUNT_AT = 8 }; /* in a pack's header */
    auto_fd int input = memory_file(revisions);
    auto_fd int output = memory_file(NULL);
    auto_fd int pack = open_at(session->scratch->dir, "pack", O_RDWR | O_CREAT | O_TRUNC);
    TRY(input < 0 ? input : output < 0 ? output : pack);
    TRY(git_checked(
        git_with_files(&repository->theirs,
                       GIT_ARGS("pack-objects", "-q", "--revs", "--delta-base-offset", "--stdout"),
                       (int[]){input, pack}, 2)));
    uint32_t count = 0;
    if (pread(pack, &count, sizeof count, COUNT_AT) < 0 || !count)
        return 0;
    lseek(pack, 0, SEEK_SET);
    TRY(git_checked(git_with_files(
        &repository->ours,
        GIT_ARGS("index-pack", "--stdin", repository->is_sync ? "--stdin" : "--strict"),
        (int[]){pack, output}, 2)));
    auto_vec buffer text = {0};
    TRY(read_whole(output, &text));
    text.at[strcspn(text.at, "\n")] = 0;
    if (name && strchr(text.at, '\t'))
        *name = format_string("pack-%s", strchr(text.at, '\t') + 1);
    return 0;
}

/* The plan trusted the mirror, whose objects need not be what their names say. */
static int check_received(const struct repository *repository, const buffer *tips)
{
    if (tips->count)
        TRY(git_run(&repository->ours,
                    GIT_ARGS("rev-list", "--objects", "--quiet", "--stdin", "--not", "--all"), tips,
                    NULL));
    vec_each(step, &repository->steps) {
        int follows = *step->old ? is_ancestor(&repository->ours, step->old, step->new) : 1;
        if (follows <= 0)
            return follows < 0 ? follows
                               : fail(-EBADMSG, "the history of %s is damaged", step->name);
    }
    return 0;
}

int repository_receive(const struct repository *repository, const struct session *session,
                       char **pack)
{
    auto_vec buffer tips = {0};
    auto_vec buffer revisions = {0};
    if (repository->is_new)
        TRY(make_repository(repository, session));
    list_wanted(repository, &tips, &revisions);
    buffer_add(&revisions, tips.at, tips.count);
    if (!revisions.count)
        return 0;
    TRY(list_common(repository, &revisions));
    TRY(send_pack(repository, session, &revisions, pack));
    fault_point("commit-packed");
    if (repository->is_sync)
        return 0;
    TRY(check_received(repository, &tips));
    return lfs_receive(repository->mirror, repository->path);
}

int repository_find_footings(struct repository *repository)
{
    auto_vec buffer targets = {0};
    auto_vec buffer commits = {0};
    auto_vec buffer revisions = {0};
    auto_vec buffer listed = {0};
    vec_each(step, &repository->steps)
        if (*step->new)
            buffer_print(&targets, "%s^{}\n", step->new);
    if (!targets.count || repository->is_new)
        return 0;
    TRY(git_run(&repository->ours, GIT_ARGS("cat-file", "--batch-check=%(objectname)"), &targets,
                &commits));
    buffer_add(&revisions, commits.at, commits.count);
    TRY(list_common(repository, &revisions));
    TRY(git_run(&repository->ours, GIT_ARGS("rev-list", "--boundary", "--stdin"), &revisions,
                &listed));
    size_t at = 0;
    for (char *commit; (commit = next_piece(&commits, &at, '\n'));)
        if (!strstr(listed.at, commit))
            vec_push(&repository->footings, copy_string(commit));
    at = 0;
    for (char *line; (line = next_piece(&listed, &at, '\n'));)
        if (*line == '-')
            vec_push(&repository->footings, copy_string(line + 1));
    return 0;
}

static int move_refs(const struct repository *repository, const char *why)
{
    auto_vec buffer commands = {0};
    vec_each(step, &repository->steps) {
        if (!step->target)
            continue;
        const char *verb = !*step->new ? "delete" : *step->old ? "update" : "create";
        buffer_print(&commands, "%s %s%s%s%s%s\n", verb, step->target, *step->new ? " " : "",
                     step->new, *step->old ? " " : "", step->old);
    }
    return commands.count
               ? git_run(&repository->ours,
                         GIT_ARGS("-c", "core.fsync=reference", "update-ref", "-m", why, "--stdin"),
                         &commands, NULL)
               : 0;
}

static int move_head(const struct git *git, const struct checkout *checkout, bool is_new,
                     const char *why)
{
    const char *before = checkout->before.name, *after = checkout->after.name;
    scoped(head_free) struct head now = {0};
    if (strcmp(before, after) == 0)
        return 0;
    TRY(head_read(git, &(struct refs){0}, &now));
    if (!is_new && strcmp(now.name, before) != 0)
        return fail(-EAGAIN, "its HEAD was moved meanwhile");
    return git_run(git,
                   is_oid(after) ? GIT_ARGS("update-ref", "-m", why, "--no-deref", "HEAD", after)
                                 : GIT_ARGS("symbolic-ref", "-m", why, "HEAD", after),
                   NULL, NULL);
}

static int apply_checkout(const struct repository *repository, const struct checkout *checkout,
                          const char *why)
{
    auto_free char *dir = NULL;
    struct git git = git_of_checkout(&repository->ours, checkout->name, &dir);
    TRY(move_head(&git, checkout, repository->is_new, why));
    fault_point("commit-head");
    /* Git needs the files to write an index, as it checks those that changed within its second. */
    if (checkout->work_tree && access(checkout->work_tree, F_OK) == 0)
        git.work_tree = checkout->work_tree;
    TRY(staging_apply(&git, &checkout->edits));
    /* New entries have no times yet, and plumbing would take their files for changed. */
    if (checkout->edits.count && git.work_tree)
        git_ask(&git,
                GIT_ARGS("update-index", "-q", "--ignore-submodules", "--unmerged", "--refresh"),
                NULL, NULL);
    return 0;
}

int repository_apply(const struct repository *repository, const char *why)
{
    TRY(move_refs(repository, why));
    fault_point("commit-refs");
    vec_each(checkout, &repository->checkouts)
        TRY(apply_checkout(repository, checkout, why));
    return 0;
}

static int give_away(void *context, int dir, const struct dirent64 *entry)
{
    const struct stat *owner = context;
    struct stat status;
    auto_fd int fd = open_at(dir, entry->d_name, O_PATH | O_NOFOLLOW);
    if (fd < 0 || fstat(fd, &status) < 0)
        return 0;
    if (status.st_uid == 0 && (S_ISDIR(status.st_mode) || status.st_nlink == 1) &&
        fchownat(fd, "", owner->st_uid, owner->st_gid, AT_EMPTY_PATH) < 0)
        return 0;
    auto_fd int inner = S_ISDIR(status.st_mode) ? open_dir(fd, ".") : -1;
    return inner < 0 ? 0 : each_name(inner, give_away, context);
}

void repository_restore_owner(const struct repository *repository)
{
    struct stat owner;
    auto_fd int dir = geteuid() == 0 ? open_dir(AT_FDCWD, repository->path) : -1;
    if (dir < 0 || fstatat(dir, repository->is_new ? ".." : ".", &owner, 0) < 0 ||
        owner.st_uid == 0)
        return;
    if (fchown(dir, owner.st_uid, owner.st_gid) == 0)
        each_name(dir, give_away, &owner);
}
