#include "review/repository.h"

#include "base/io.h"
#include "client/origin.h"
#include "fs/tree/paths.h"
#include "review/guarded.h"

static bool has_entry(const char *dir, const char *name)
{
    auto_free char *path = path_resolve(dir, name);
    return access(path, F_OK) == 0;
}

static int find_long_name(void *context, int dir, const struct dirent64 *entry)
{
    enum { SHA256_LOOSE_NAME = 62 };
    if (strlen(entry->d_name) >= SHA256_LOOSE_NAME)
        return -EEXIST;
    auto_fd int inner = may_be_dir(entry) ? open_dir(dir, entry->d_name) : -1;
    return inner < 0 ? 0 : each_name(inner, find_long_name, context);
}

/* For what `git init` writes, and nobody edits. */
static bool has_setting(const struct repository *repository, const char *line)
{
    auto_free char *config = path_resolve(repository->path, "config");
    auto_vec buffer text = {0};
    return read_file(AT_FDCWD, config, &text) == 0 && strcasestr(text.at, line);
}

/* The host's own settings say so. For a new repository, the names of its objects do. */
static bool uses_sha256(const struct repository *repository)
{
    if (!repository->is_new)
        return has_setting(repository, "objectformat = sha256");
    auto_free char *objects = path_resolve(repository->mirror, "objects");
    auto_fd int dir = open_dir(AT_FDCWD, objects);
    return each_name(dir, find_long_name, NULL) == -EEXIST;
}

/* Makes a git directory of it, with settings of our own. */
static int complete_mirror(const char *path, bool is_sha256)
{
    auto_fd int dir = open_dir(AT_FDCWD, path);
    TRY(dir);
    mkdirat(dir, "refs", 0700);
    mkdirat(dir, "objects", 0700);
    bool has_reftable = has_entry(path, "reftable");
    auto_free char *config = format_string(
        "[core]\nrepositoryformatversion = 1\n[extensions]\n%s%s",
        is_sha256 ? "objectformat = sha256\n" : "", has_reftable ? "refstorage = reftable\n" : "");
    if (is_sha256 || has_reftable)
        TRY(write_file(dir, "config", config));
    auto_strings string_list names = {0};
    checkouts_list(path, &names);
    for (size_t i = 1; i < names.count; i++) {
        auto_free char *file = format_string("%s/commondir", names.at[i] + 1);
        TRY(write_file(dir, file, "../..\n"));
    }
    return 0;
}

static int borrow_hosts_objects(const struct repository *repository)
{
    auto_free char *path = path_resolve(repository->mirror, "objects/info/alternates");
    auto_free char *line = format_string("%s/objects\n", repository->path);
    auto_fd int fd = open_at(AT_FDCWD, path, O_WRONLY | O_APPEND);
    TRY(fd);
    return write_all(fd, line, strlen(line));
}

/* No symlink on the way may lead us to some other repository of the host. */
static int examine_host(struct repository *repository, const struct session *session)
{
    auto_fd int dir = open_in_root(session->host->dir, repository->path, O_PATH | O_DIRECTORY);
    if (dir < 0 && dir != -ENOENT)
        return fail(dir, "it is no directory on the host");
    repository->is_new = dir < 0 || !has_entry(repository->path, "HEAD");
    if (repository->is_new && (repository->is_sync || has_entry(repository->path, "config")))
        return fail(-ENOENT, "it is no repository on the host");
    return 0;
}

int repository_read_ours(struct repository *repository)
{
    auto_strings string_list names = {0};
    TRY(refs_read(&repository->ours, &repository->our_refs));
    checkouts_list(repository->ours.dir, &names);
    for (size_t i = has_setting(repository, "bare = true"); i < names.count; i++) {
        auto_free char *dir = NULL;
        struct git git = git_of_checkout(&repository->ours, names.at[i], &dir);
        struct head head = {0};
        TRY(head_read(&git, &repository->our_refs, &head));
        vec_push(&repository->held, head.name);
        char *rebased = checkout_rebases(dir);
        if (rebased)
            vec_push(&repository->held, rebased);
    }
    return 0;
}

bool branch_is_held(const struct repository *repository, const char *name)
{
    return is_branch(name) && string_list_has(&repository->held, name);
}

int repository_load(struct repository *repository, const struct session *session, const char *path,
                    const char *mirrors, bool is_sync)
{
    *repository = (struct repository){
        .path = copy_string(path),
        .change = NO_PARENT,
        .base_mirror = format_string("%s/%s/old", session->scratch_path, mirrors),
        .mirror = format_string("%s/%s/new", session->scratch_path, mirrors),
        .is_sync = is_sync};
    if (access(repository->mirror, F_OK) < 0)
        return 0;
    TRY(examine_host(repository, session));
    struct git hosts = {repository->path, .is_hosts = true};
    repository->base = (struct git){.dir = repository->base_mirror};
    repository->theirs = is_sync ? hosts : repository_mirror(repository);
    repository->ours = is_sync ? repository_mirror(repository) : hosts;
    repository->is_sha256 = uses_sha256(repository);
    TRY(complete_mirror(repository->mirror, repository->is_sha256));
    TRY(complete_mirror(repository->base_mirror, repository->is_sha256));
    /* What the host no longer has is new to it again. */
    if (repository->is_new)
        TRY(remove_tree(AT_FDCWD, repository->base_mirror));
    else
        TRY(borrow_hosts_objects(repository));
    if (has_entry(repository->base_mirror, "HEAD"))
        TRY(refs_read(&repository->base, &repository->base_refs));
    TRY(refs_read(&repository->theirs, &repository->their_refs));
    if (!repository->is_new)
        TRY(repository_read_ours(repository));
    return 1;
}

void repository_free(struct repository *repository)
{
    vec_each(step, &repository->steps) {
        free(step->name);
        free(step->target);
        string_list_free(&step->subjects);
    }
    vec_each(checkout, &repository->checkouts) {
        free(checkout->name);
        free(checkout->work_tree);
        head_free(&checkout->before);
        head_free(&checkout->after);
        edits_free(&checkout->edits);
    }
    string_list_free(&repository->footings);
    string_list_free(&repository->held);
    vec_free(&repository->steps);
    vec_free(&repository->checkouts);
    refs_free(&repository->base_refs);
    refs_free(&repository->their_refs);
    refs_free(&repository->our_refs);
    free(repository->path);
    free(repository->base_mirror);
    free(repository->mirror);
}

void repositories_free(repository_list *repositories)
{
    vec_each(repository, repositories)
        repository_free(repository);
    vec_free(repositories);
}

struct git repository_mirror(const struct repository *repository)
{
    return (struct git){.dir = repository->mirror};
}

struct git git_of_checkout(const struct git *side, const char *name, char **dir)
{
    *dir = format_string("%s%s", side->dir, name);
    return (struct git){*dir, .is_hosts = side->is_hosts};
}

struct ref_step *repository_add_step(struct repository *repository, enum ref_fate fate,
                                     const char *name, const char *reason)
{
    vec_push(&repository->steps,
             (struct ref_step){.name = copy_string(name), .fate = fate, .reason = reason});
    return vec_last(&repository->steps);
}

void step_write(const struct repository *repository, struct ref_step *step, const char *target,
                const char *oid)
{
    step->target = copy_string(target);
    format_into(step->old, OID_SIZE, "%s", refs_value(&repository->our_refs, target));
    format_into(step->new, OID_SIZE, "%s", oid);
}

const char *repository_value_after(const struct repository *repository, const char *name)
{
    vec_each(step, &repository->steps)
        if (step->target && strcmp(step->target, name) == 0)
            return step->new;
    return is_oid(name) ? name : refs_value(&repository->our_refs, name);
}

bool repository_acts(const struct repository *repository)
{
    bool acts = repository->is_new;
    vec_each(step, &repository->steps)
        acts |= step->target != NULL;
    vec_each(checkout, &repository->checkouts)
        acts |= checkout->edits.count || strcmp(checkout->before.name, checkout->after.name) != 0;
    return acts;
}

/* Of a submodule: a new one's .git is among the changes, and an old one has a setting. */
static char *work_tree_of_module(const struct session *session, const char *git_dir)
{
    auto_vec buffer text = {0};
    vec_each(change, &session->changes) {
        auto_free char *module = module_of(change);
        if (module && strcmp(module, git_dir) == 0)
            return path_parent(change->path);
    }
    if (!strstr(git_dir, ".git/") ||
        git_ask(&(struct git){git_dir, .is_hosts = true}, GIT_ARGS("config", "-z", "core.worktree"),
                NULL, &text))
        return NULL;
    return path_resolve(git_dir, text.at);
}

/* A linked worktree is often kept in an ignored directory, while its refs are the workspace's. */
static bool is_left_out(const struct session *session, const char *work_tree, bool is_linked)
{
    if (!path_below(work_tree, session->workspace) || path_below_any(work_tree, &session->excluded))
        return true;
    if (!is_linked || session->with_ignored || string_list_has(&session->paths, work_tree))
        return false;
    auto_free char *own = host_git_dir(session->workspace);
    return git_ask(&(struct git){own, session->workspace, .is_hosts = true},
                   GIT_ARGS("check-ignore", "-q", "--", work_tree), NULL, NULL) == 0;
}

char *work_tree_of(const struct session *session, const char *git_dir, const char *name)
{
    auto_free char *dir = format_string("%s%s", git_dir, name);
    auto_free char *own = host_git_dir(session->workspace);
    if (own && strcmp(own, dir) == 0)
        return copy_string(session->workspace);
    auto_free char *link = *name ? read_line(dir, "gitdir") : NULL;
    auto_free char *dot_git = path_resolve(dir, link ? link : ".");
    char *found = strcmp(strrchr(dot_git, '/'), "/.git") == 0 ? path_parent(dot_git)
                  : *name                                     ? NULL
                                                              : work_tree_of_module(session, dir);
    if (found && is_left_out(session, found, *name))
        return free(found), NULL;
    return found;
}
