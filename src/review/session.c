#include "review/session.h"

#include <spawn.h>
#include <sys/wait.h>

#include "base/home.h"
#include "base/io.h"
#include "fs/content.h"

#define SCRATCHES "scratch"

int session_open(struct session *session)
{
    *session = (struct session){.scratches = -1};
    TRY(home_find(&session->store));
    auto_fd int store = open_dir(AT_FDCWD, session->store);
    TRY(store);
    TRY(session->scratches = make_dir(store, SCRATCHES));
    TRY(stash_create(session->scratches, &session->scratch));
    auto_fd int objects = make_dir(session->scratch->dir, "objects");
    TRY(objects);
    auto_fd int refs = make_dir(session->scratch->dir, "refs");
    TRY(refs);
    return write_file(session->scratch->dir, "HEAD", "ref: refs/heads/new\n");
}

void session_close(struct session *session)
{
    changes_free(&session->changes);
    if (session->scratch)
        remove_tree(session->scratches, session->scratch->name);
    stash_release(&session->scratch);
    stash_sweep(session->scratches);
    close_fd(&session->scratches);
    free(session->store);
    free(session->workspace);
}

int session_fetch(struct session *session, deltabox *sandbox, json_t *fields)
{
    json_object_set_new(fields, "verb", json_string("changes"));
    auto_message struct message request = {.body = fields, .fd_count = 1};
    auto_message struct message reply = {0};
    TRY(request.fds[0] = open_dir(session->scratch->dir, "."));
    TRY(handle_exchange(sandbox, &request, &reply));
    session->workspace = copy_string(reply.bytes.at);
    return changes_read(&session->changes, session->scratch);
}

int session_compare(struct session *session, deltabox *sandbox, const char *from, const char *to)
{
    TRY(session_open(session));
    json_t *states = json_pack("{ss ss}", "from", from ? from : "base", "to", to ? to : "now");
    return session_fetch(session, sandbox, states);
}

const char *session_path(const struct session *session, const char *path)
{
    const char *rest = session->workspace ? path_below(path, session->workspace) : NULL;
    return !rest ? path : *rest ? rest + 1 : ".";
}

int same_content(const struct node *a, const struct node *b)
{
    if ((a->mode ^ b->mode) & S_IFMT)
        return 0;
    if (S_ISLNK(a->mode))
        return strcmp(a->target, b->target) == 0;
    return S_ISREG(a->mode) ? content_compare(a, b) : 1;
}

static int spawn_git(pid_t *pid, char **arguments, char **environment, const char *dir,
                     const int *files, size_t count)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, dir);
    /* By way of high numbers, since a file may have the number that another is to get. */
    for (int i = 0; i < (int)count; i++)
        posix_spawn_file_actions_adddup2(&actions, files[i], 200 + i);
    for (int i = 0; i < (int)count; i++)
        posix_spawn_file_actions_adddup2(&actions, 200 + i, i < 2 ? i : i + 1);
    posix_spawn_file_actions_addopen(&actions, 2, "git-errors", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    errno = posix_spawnp(pid, "git", &actions, NULL, arguments, environment);
    int result = errno ? fail_errno("run git, which diffs and merges text") : 0;
    posix_spawn_file_actions_destroy(&actions);
    return result;
}

int git_run(const struct session *session, const char *const *arguments, const char *setting,
            const int *files, size_t count)
{
    static const char configuration[] =
        "GIT_CONFIG_PARAMETERS='core.compression=1' 'core.protectNTFS=false' 'core.fsync=none' "
        "'core.bare=true' 'fastimport.unpackLimit=0'";
    /* Or glibc gives back, and faults in again, the memory of zlib for each file. */
    static const char keep_memory[] = "MALLOC_TRIM_THRESHOLD_=16777216";
    const char *environment[] = {"GIT_DIR=.",
                                 "GIT_CONFIG_NOSYSTEM=1",
                                 "GIT_ATTR_NOSYSTEM=1",
                                 configuration,
                                 keep_memory,
                                 setting,
                                 NULL};
    auto_free char *dir =
        format_string("%s/" SCRATCHES "/%s", session->store, session->scratch->name);
    pid_t pid;
    int status;
    TRY(spawn_git(&pid, (char **)arguments, (char **)environment, dir, files, count));
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return fail_errno("wait for git");
    auto_vec buffer errors = {0};
    if (status && read_file(session->scratch->dir, "git-errors", &errors) == 0)
        error_set(0, "git %s failed: %.*s", arguments[1], (int)strcspn(errors.at, "\n"), errors.at);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
