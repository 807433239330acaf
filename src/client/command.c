#include "client/command.h"

#include <signal.h>

#include "base/fiber.h"
#include "base/fields.h"
#include "base/io.h"
#include "base/resources.h"
#include "base/text.h"
#include "client/secrets.h"
#include "client/surroundings.h"

int check_settings(const char *const *settings)
{
    for (const char *const *each = settings; each && *each; each++)
        if (**each == '=' || !strchr(*each, '='))
            return fail(-EINVAL, "\"%.80s\" is not a setting of the form K=V", *each);
    return 0;
}

int check_timeout(double timeout)
{
    return timeout >= 0 && timeout <= 1e9
               ? 0
               : fail(-EINVAL, "a timeout is a number of seconds from 0 to 1e9");
}

/* Returns how many settings come before the caller's own variables. A later one wins. */
static int pack_environment(buffer *to, const char *const *settings, bool with_own)
{
    /* Inode numbers and ctimes change with a snapshot or a rollback, and would make git's index
     * look stale. This is how `git -c` passes settings on, so the user's own come after and win. */
    const char *own = with_own ? getenv("GIT_CONFIG_PARAMETERS") : NULL;
    auto_free char *for_git =
        format_string("GIT_CONFIG_PARAMETERS='core.checkstat=minimal' 'core.trustctime=false'%s%s",
                      own ? " " : "", own ? own : "");
    buffer_add_string(to, for_git);
    TRY(check_settings(settings));
    size_t count = pack_strings(to, settings);
    if (!with_own)
        return (int)count + 1;
    /* Among the caller's own, the first wins. */
    auto_free char *search_path = surroundings_path();
    if (search_path)
        buffer_add_string(to, search_path);
    pack_strings(to, (const char *const *)environ);
    return (int)count + 1;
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
    TRY(check_timeout(command->timeout));
    auto_message struct message request = {0};
    buffer_add_string(&request.bytes, command->cwd ? command->cwd : "");
    buffer_add_string(&request.bytes, command->user ? command->user : "");
    json_int_t count = (json_int_t)pack_strings(&request.bytes, command->argv);
    int settings = pack_environment(&request.bytes, command->env, !sandbox->is_served);
    TRY(settings);
    secrets_conceal(sandbox, &request.bytes, (size_t)(2 + count + settings));
    request.body = json_pack(
        "{ss si sb so* ss sI si sf}", "verb", "exec", "settings", settings, "pin", command->pin,
        "size", command->columns ? json_pack("[ii]", command->rows, command->columns) : NULL,
        "mode", mode, "arguments", count, "umask", own_umask(), "timeout", command->timeout);
    struct resources own;
    resources_of(0, &own);
    json_object_set_new(request.body, "resources", resources_json(&own));
    if (command->agent)
        json_object_set_new(request.body, "agent", json_true());
    auto_fd int socket = handle_send(sandbox, &request);
    TRY(socket);
    TRY(handle_await(sandbox, socket, &started->reply));
    TRY(message_unpack(&started->reply, "{si si}", "pid", &started->pid, "exec_error",
                       &started->exec_error));
    if (*field_text(started->reply.body, "lacks"))
        notify("\"%s\" was started with a lower %s than yours, which only root can raise; "
               "`deltabox daemon stop` lifts that",
               sandbox->name, field_text(started->reply.body, "lacks"));
    return take_fd(&socket);
}

struct chunk {
    const struct deltabox_io *io;
    int stream, result;
    const void *data;
    size_t size;
};

static void call_output(void *argument)
{
    struct chunk *chunk = argument;
    chunk->result = chunk->io->output(chunk->io->context, chunk->stream, chunk->data, chunk->size);
}

int output_pass_on(const struct deltabox_io *io, int stream, const void *data, size_t size)
{
    struct chunk chunk = {.io = io, .stream = stream, .data = data, .size = size};
    fiber_call_outside(call_output, &chunk);
    if (chunk.result < 0)
        return fail(chunk.result, "cannot pass on the output: %s", strerror(-chunk.result));
    return 0;
}

int command_check(const struct deltabox_command *command, const struct started *started)
{
    if (!started->exec_error)
        return 0;
    error_set(started->exec_error, "cannot run %s", command->argv[0]);
    return started->exec_error == ENOENT ? -ELIBACC : -ENOEXEC;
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
