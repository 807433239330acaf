#include "client/command.h"

#include <signal.h>

#include "base/io.h"
#include "base/text.h"

static bool is_set_in(const char *const *settings, const char *setting)
{
    size_t length = strcspn(setting, "=") + 1;
    for (; settings && *settings; settings++)
        if (strncmp(*settings, setting, length) == 0)
            return true;
    return false;
}

static int pack_environment(buffer *to, const char *const *settings)
{
    static const char *const replaced[] = {"PWD=", "OLDPWD=", "GIT_CONFIG_PARAMETERS=", NULL};
    /* Inode numbers and ctimes change with a snapshot or a rollback, and would make git's index
     * look stale. This is how `git -c` passes settings on, so the user's own come after and win. */
    const char *git = "GIT_CONFIG_PARAMETERS=", *own = getenv("GIT_CONFIG_PARAMETERS");
    auto_free char *for_git =
        format_string("%s'core.checkstat=minimal' 'core.trustctime=false'%s%s", git, own ? " " : "",
                      own ? own : "");
    if (!is_set_in(settings, git))
        buffer_add_string(to, for_git);
    for (char **inherited = environ; inherited && *inherited; inherited++)
        if (!is_set_in(settings, *inherited) && !is_set_in(replaced, *inherited))
            buffer_add_string(to, *inherited);
    for (; settings && *settings; settings++) {
        if (**settings == '=' || !strchr(*settings, '='))
            return fail(-EINVAL, "\"%.80s\" is not a setting of the form K=V", *settings);
        if (!is_set_in(settings + 1, *settings))
            buffer_add_string(to, *settings);
    }
    return 0;
}

/* umask(2) cannot read it without changing it under other threads. */
static int own_umask(void)
{
    char text[128] = "";
    auto_fd int fd = open_at(AT_FDCWD, "/proc/thread-self/status", O_RDONLY);
    const char *field = read(fd, text, sizeof text - 1) > 0 ? strstr(text, "\nUmask:") : NULL;
    return field ? (int)strtol(field + strlen("\nUmask:"), NULL, 8) : 022;
}

int command_start(deltabox *sandbox, const struct deltabox_command *command, const char *mode,
                  struct started *started)
{
    if (!command->argv || !command->argv[0])
        return fail(-EINVAL, "there is no command to run");
    if (!(command->timeout >= 0 && command->timeout <= 1e9))
        return fail(-EINVAL, "a timeout is a number of seconds from 0 to 1e9");
    auto_message struct message request = {0};
    buffer_add_string(&request.bytes, command->cwd ? command->cwd : "");
    json_int_t count = (json_int_t)pack_strings(&request.bytes, command->argv);
    TRY(pack_environment(&request.bytes, command->env));
    request.body = json_pack(
        "{ss sb so* ss sI si sf}", "verb", "exec", "pin", command->pin, "size",
        command->columns ? json_pack("[ii]", command->rows, command->columns) : NULL, "mode", mode,
        "arguments", count, "umask", own_umask(), "timeout", command->timeout);
    auto_fd int socket = handle_send(sandbox, &request);
    TRY(socket);
    TRY(handle_await(sandbox, socket, &started->reply));
    TRY(message_unpack(&started->reply, "{si si}", "pid", &started->pid, "exec_error",
                       &started->exec_error));
    return take_fd(&socket);
}

ssize_t write_quietly(int fd, const void *data, size_t size)
{
    sigset_t broken, before;
    sigemptyset(&broken);
    sigaddset(&broken, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken, &before);
    ssize_t put = write(fd, data, size);
    int cause = errno;
    if (put < (ssize_t)size && !sigismember(&before, SIGPIPE))
        sigtimedwait(&broken, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = cause;
    return put;
}
