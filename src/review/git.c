#include "review/git.h"

#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/io.h"

char *next_piece(const buffer *text, size_t *at, char separator)
{
    if (*at >= text->count)
        return NULL;
    char *piece = text->at + *at, *end = memchr(piece, separator, text->count - *at);
    *at = end ? (size_t)(end + 1 - text->at) : text->count;
    if (end)
        *end = 0;
    return piece;
}

void buffer_print(buffer *to, const char *format, ...)
{
    auto_free char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    buffer_add(to, must(length < 0 ? NULL : text), (size_t)length);
}

/* Other variables of git's would lead it to another repository, as when a hook calls us. */
static bool is_passed_on(const char *setting)
{
    static const char *const kept[] = {"GIT_CONFIG_", "GIT_AUTHOR_",   "GIT_COMMITTER_",
                                       "GIT_ATTR_",   "GIT_EXEC_PATH", "GIT_TEMPLATE_DIR"};
    for (size_t i = 0; i < COUNT(kept); i++)
        if (strncmp(setting, kept[i], strlen(kept[i])) == 0)
            return true;
    return strncmp(setting, "GIT_", 4) != 0;
}

static void build_environment(const struct git *git, string_list *settings)
{
    /* Without the last, glibc gives back, and faults in again, the memory of zlib for each file. */
    static const char *const always[] = {"GIT_ALLOW_PROTOCOL=", "GIT_NO_REPLACE_OBJECTS=1",
                                         "MALLOC_TRIM_THRESHOLD_=16777216"};
    static const char *const apart[] = {
        "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1",
        ("GIT_CONFIG_PARAMETERS='core.compression=1' 'core.protectNTFS=false' 'core.fsync=none' "
         "'core.bare=true' 'core.logAllRefUpdates=false' 'core.splitIndex=false' "
         "'fastimport.unpackLimit=0'")};
    for (size_t i = 0; i < COUNT(always); i++)
        vec_push(settings, copy_string(always[i]));
    for (size_t i = 0; !git->is_hosts && i < COUNT(apart); i++)
        vec_push(settings, copy_string(apart[i]));
    vec_push(settings, format_string("GIT_DIR=%s", git->dir ? git->dir : "/dev/null"));
    if (git->work_tree)
        vec_push(settings, format_string("GIT_WORK_TREE=%s", git->work_tree));
    if (git->index)
        vec_push(settings, format_string("GIT_INDEX_FILE=%s", git->index));
    for (char **each = environ; git->is_hosts && each && *each; each++)
        if (is_passed_on(*each))
            vec_push(settings, copy_string(*each));
    vec_push(settings, NULL);
}

struct process {
    const char *const *argv;
    char *const *environment;
    const char *dir;
    const int *files;
    size_t count;
};

static int spawn(const struct process *process, int errors, pid_t *pid)
{
    enum { HIGH = 200 };
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, process->dir);
    posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
    /* By way of high numbers, since a file may have the number that another is to get. */
    for (int i = 0; i < (int)process->count; i++)
        posix_spawn_file_actions_adddup2(&actions, process->files[i], HIGH + i);
    for (int i = 0; i < (int)process->count; i++)
        posix_spawn_file_actions_adddup2(&actions, HIGH + i, i < 2 ? i : i + 1);
    errno = posix_spawnp(pid, process->argv[0], &actions, NULL, (char **)process->argv,
                         process->environment);
    int result = errno ? fail_errno("run %s", process->argv[0]) : 0;
    posix_spawn_file_actions_destroy(&actions);
    return result;
}

static int run(const struct process *process, const char *what)
{
    pid_t pid;
    int status;
    auto_fd int errors = memory_file(NULL);
    TRY(errors);
    TRY(spawn(process, errors, &pid));
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return fail_errno("wait for %s", process->argv[0]);
    auto_vec buffer text = {0};
    if (status && read_whole(errors, &text) == 0)
        error_set(0, "%s %s failed: %.*s", process->argv[0], what, (int)strcspn(text.at, "\n"),
                  text.at);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int git_with_files(const struct git *git, const char *const *arguments, const int *files,
                   size_t count)
{
    static const char *const start[] = {"git", "-c", "core.hooksPath=/dev/null", "-c",
                                        "core.fsmonitor=false"};
    auto_vec VEC(const char *) argv = {0};
    auto_strings string_list environment = {0};
    for (size_t i = 0; i < COUNT(start); i++)
        vec_push(&argv, start[i]);
    for (const char *const *each = arguments; *each; each++)
        vec_push(&argv, *each);
    vec_push(&argv, NULL);
    build_environment(git, &environment);
    const char *dir = git->work_tree ? git->work_tree : git->start ? git->start : "/";
    while (strcmp(*arguments, "-c") == 0)
        arguments += 2;
    return run(&(struct process){argv.at, environment.at, dir, files, count}, *arguments);
}

int git_ask(const struct git *git, const char *const *arguments, const buffer *input,
            buffer *output)
{
    auto_fd int in = memory_file(input);
    auto_fd int out = memory_file(NULL);
    TRY(in < 0 ? in : out);
    int code = git_with_files(git, arguments, (int[]){in, out}, 2);
    TRY(code);
    if (output)
        TRY(read_whole(out, output));
    return code;
}

int git_checked(int code)
{
    return code > 0 ? -EIO : code;
}

int git_run(const struct git *git, const char *const *arguments, const buffer *input,
            buffer *output)
{
    return git_checked(git_ask(git, arguments, input, output));
}

int program_read(const char *const *argv, int input, buffer *output)
{
    auto_fd int out = memory_file(NULL);
    TRY(out);
    TRY(git_checked(run(&(struct process){argv, environ, "/", (int[]){input, out}, 2}, "-")));
    return read_whole(out, output);
}
