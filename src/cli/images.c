/* image import, pull, build, commit, export, ls and rm. */
#include <spawn.h>
#include <sys/wait.h>

#include "base/arch.h"
#include "base/io.h"
#include "cli/output.h"
#include "review/session.h"

/* A reference without one of skopeo's transports names a registry's image. */
static int fetch(const char *reference, const char *directory)
{
    static const char *const transports[] = {"docker://", "docker-daemon:", "docker-archive:",
                                             "oci:",      "oci-archive:",   "containers-storage:"};
    bool has_transport = false;
    for (size_t i = 0; i < COUNT(transports); i++)
        has_transport |= strncmp(reference, transports[i], strlen(transports[i])) == 0;
    auto_free char *from = format_string("%s%s", has_transport ? "" : "docker://", reference);
    auto_free char *to = format_string("oci:%s:image", directory);
    char *argv[] = {
        "skopeo", ("--override-arch=" ARCH_NAME), "--override-os=linux", "copy", "--", from, to,
        NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    pid_t pid;
    int status = 1, error = posix_spawnp(&pid, "skopeo", &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error)
        return fail(-error, "pulling needs skopeo, which cannot be run: %s", strerror(error));
    return TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0 || status
               ? fail(-EIO, "skopeo could not pull %s", reference)
               : 0;
}

static int pull(const char *reference, const char *name)
{
    scoped(session_close) struct session session;
    TRY(session_open(&session));
    const char *directory = SHORT_TEXT("/proc/%d/fd/%d/layout", getpid(), session.scratch->dir);
    TRY(fetch(reference, directory));
    return deltabox_image_import(directory, name);
}

static int build(const struct invocation *call, const char *directory, const char *name)
{
    auto_vec string_list arguments = {0};
    vec_assign(&arguments, option_values(call, "build-arg"));
    vec_push(&arguments, NULL);
    return deltabox_image_build(directory, name,
                                &(struct deltabox_build_options){
                                    option_value(call, "file"), (const char *const *)arguments.at,
                                    option_value(call, "target"), .verbose = true});
}

static int commit(const char *sandbox_name, const char *checkpoint, const char *name)
{
    auto_handle deltabox *sandbox = NULL;
    TRY(deltabox_connect(sandbox_name, &sandbox));
    return deltabox_image_commit(sandbox, checkpoint, name);
}

static int write_image(const struct invocation *call, int fd, void *name)
{
    (void)call;
    return deltabox_image_export(name, fd);
}

/* The help of each option begins with the word that takes it. */
static int check_options(const struct invocation *call, const char *word)
{
    for (const struct verb_option *option = call->verb->options; option->name; option++)
        if (option_value(call, option->name) &&
            (strncmp(option->help, word, strlen(word)) != 0 || option->help[strlen(word)] != ':'))
            return fail(-EINVAL, "image %.80s has no option --%s", word, option->name);
    return 0;
}

int run_image(const struct invocation *call)
{
    char *const *words = call->operands.at;
    size_t count = call->operands.count;
    TRY(check_options(call, words[0]));
    if (strcmp(words[0], "ls") == 0 && count == 1)
        return run_images(call);
    if (strcmp(words[0], "export") == 0 && count == 2) {
        int is_file = write_output(call, write_image, words[1]);
        return is_file > 0 ? print_result(call, "image", words[1]) : is_file;
    }
    if (strcmp(words[0], "import") == 0 && count == 3)
        TRY(deltabox_image_import(words[1], words[2]));
    else if (strcmp(words[0], "pull") == 0 && (count == 2 || count == 3))
        TRY(pull(words[1], words[count - 1]));
    else if (strcmp(words[0], "build") == 0 && count == 3)
        TRY(build(call, words[1], words[2]));
    else if (strcmp(words[0], "commit") == 0 && count > 2)
        TRY(commit(words[1], count == 4 ? words[2] : NULL, words[count - 1]));
    else if (strcmp(words[0], "rm") == 0 && count == 2)
        TRY(deltabox_image_remove(words[1]));
    else
        return refuse_usage(call, call->verb->operands);
    return print_result(call, "image", words[count - 1]);
}
