#include "client/origin.h"

#include "base/home.h"
#include "base/io.h"
#include "base/progress.h"
#include "client/paths.h"
#include "client/policy.h"

/* Where a file of git's points: one line, after a prefix, relative to the file's directory. */
static char *follow(const char *dir, const char *file, const char *prefix)
{
    char line[PATH_MAX] = "";
    auto_free char *path = format_string("%s/%s", dir, file);
    auto_fd int fd = open_at(AT_FDCWD, path, O_RDONLY | O_NONBLOCK);
    if (read(fd, line, sizeof line - 1) <= 0 || strncmp(line, prefix, strlen(prefix)) != 0)
        return NULL;
    line[strcspn(line, "\r\n")] = 0;
    const char *target = line + strlen(prefix);
    auto_free char *joined =
        *target == '/' ? copy_string(target) : format_string("%s/%s", dir, target);
    return realpath(joined, NULL);
}

char *host_git_dir(const char *top)
{
    auto_free char *dot_git = format_string("%s/.git", top);
    auto_free char *head = format_string("%s/HEAD", dot_git);
    return access(head, F_OK) == 0 ? realpath(dot_git, NULL) : follow(top, ".git", "gitdir: ");
}

char *host_common_dir(const char *git_dir)
{
    char *common = follow(git_dir, "commondir", "");
    return common ? common : copy_string(git_dir);
}

/* The git directory of a linked worktree or a submodule, if it lies outside. */
static char *find_repository(const char *workspace)
{
    auto_free char *own = follow(workspace, ".git", "gitdir: ");
    auto_free char *found = own ? host_common_dir(own) : NULL;
    if (!found || path_below(found, workspace))
        return NULL;
    /* A commit writes there, so it has to be git's and not just any directory that a file names. */
    auto_free char *objects = format_string("%s/objects", found);
    auto_free char *head = format_string("%s/HEAD", found);
    return access(objects, F_OK) == 0 && access(head, F_OK) == 0 ? copy_string(found) : NULL;
}

/* Another user could make one in /tmp, with settings that a commit would then follow. */
static bool is_trusted(const char *top)
{
    struct stat repository, here;
    auto_free char *dot_git = format_string("%s/.git", top);
    return lstat(dot_git, &repository) == 0 && stat(".", &here) == 0 &&
           (repository.st_uid == geteuid() || repository.st_uid == here.st_uid);
}

/* A repository at home or at the root holds dotfiles, and is no project's. */
char *default_workspace(void)
{
    const char *given_home = getenv("HOME");
    auto_free char *home = given_home ? realpath(given_home, NULL) : NULL;
    auto_free char *dir = realpath(".", NULL);
    for (size_t up = 0; dir && strlen(dir) > 1 && !(home && path_below(home, dir)); up++) {
        auto_free char *git_dir = host_git_dir(dir);
        if (git_dir)
            return copy_string(up && is_trusted(dir) ? dir : ".");
        *strrchr(dir, '/') = 0;
    }
    return copy_string(".");
}

int origin_pack(buffer *paths, const char *workspace)
{
    struct stat status;
    auto_free char *real = realpath(workspace, NULL);
    if (!real || stat(real, &status) < 0)
        return fail_errno("cannot use %s as the workspace", workspace);
    if (!S_ISDIR(status.st_mode))
        return fail(-ENOTDIR, "cannot use %s as the workspace: it is not a directory", workspace);
    const char *given_home = getenv("HOME");
    auto_free char *home = given_home ? realpath(given_home, NULL) : NULL;
    auto_free char *repository = find_repository(real);
    auto_free char *alias = absolute_path(workspace);
    const char *all[] = {real, home, repository, alias, given_home};
    for (size_t i = 0; i < COUNT(all); i++)
        buffer_add_string(paths, all[i] ? all[i] : "");
    return 0;
}

int origin_attach_root(struct message *request)
{
    request->fd_count = 1;
    return request->fds[0] = open_at(AT_FDCWD, "/", O_PATH);
}

int options_pack(const struct deltabox_options *options, const char *verb, const char *workspace,
                 struct message *request)
{
    static const struct deltabox_options defaults;
    options = options ? options : &defaults;
    if (options->name)
        TRY(sandbox_name_check(options->name));
    request->body = json_pack("{ss ss* sI sb}", "verb", verb, "name", options->name, "store_limit",
                              (json_int_t)options->store_limit, "progress", progress_hook != NULL);
    json_t *policy = NULL;
    int result = policy_build(options->policy, options->config, workspace, &policy);
    json_object_set_new(request->body, "policy", policy);
    json_object_set_new(request->body, "lease", policy_take_lease(policy));
    return result;
}
