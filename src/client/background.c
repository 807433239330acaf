/* Commands that stay running. Each read or write asks the keeper for the pipe anew, so the same pid
 * works after any rollback and in any fork. */
#include <signal.h>

#include "base/io.h"
#include "base/pipe.h"
#include "base/wait.h"
#include "client/command.h"

static int start(deltabox *sandbox, const struct deltabox_command *command, const char *mode)
{
    struct started started = {0};
    int socket = command_start(sandbox, command, mode, &started);
    message_free(&started.reply);
    TRY(socket);
    handle_return_connection(sandbox, socket);
    TRY(command_check(command, &started));
    return started.pid;
}

int deltabox_detach(deltabox *sandbox, const struct deltabox_command *command)
{
    return start(sandbox, command, "detached");
}

int deltabox_spawn(deltabox *sandbox, const struct deltabox_command *command)
{
    return start(sandbox, command, "piped");
}

static int await_ready(int fd, short events, int pid, double timeout)
{
    int64_t ns = timeout >= 0 && timeout < 1e9 ? (int64_t)(timeout * 1e9) : -1;
    int ready = wait_poll(&(struct pollfd){.fd = fd, .events = events}, 1, ns);
    if (ready == 0)
        return fail(-ETIMEDOUT, "timed out waiting for pid %d", pid);
    return ready < 0 ? fail_errno("wait for pid %d", pid) : 0;
}

/* Gives -EAGAIN when another reader was quicker. */
static int read_some(int fd, void *data, size_t size, bool line)
{
    if (line) {
        auto_vec buffer ahead = {0};
        TRY(pipe_peek(fd, size, &ahead));
        const char *newline = ahead.count ? memchr(ahead.at, '\n', ahead.count) : NULL;
        size = newline ? (size_t)(newline - ahead.at) + 1 : ahead.count ? ahead.count : 1;
    }
    ssize_t got = read(fd, data, size);
    return got < 0 ? fail_errno("read its output") : (int)got;
}

struct transfer {
    int pid, stream;
    void *data;
    size_t size;
    bool line;
    double timeout;
};

static int transfer_once(deltabox *sandbox, const struct transfer *transfer)
{
    auto_message struct message reply = {0};
    TRY(handle_call(
        sandbox,
        json_pack("{ss si si}", "verb", "stream", "pid", transfer->pid, "stream", transfer->stream),
        &reply));
    int fd = reply.fd_count ? reply.fds[0] : -1;
    size_t size = transfer->size < INT_MAX ? transfer->size : INT_MAX;
    TRY(await_ready(fd, transfer->stream ? POLLIN : POLLOUT, transfer->pid, transfer->timeout));
    if (transfer->stream)
        return read_some(fd, transfer->data, size, transfer->line);
    ssize_t put = write_quietly(fd, transfer->data, size);
    return put < 0 ? fail_errno("cannot write to pid %d", transfer->pid) : (int)put;
}

/* While a process is being rebuilt its pipes have no other end. The keeper answers only after
 * that, so an end that shows twice is real. */
static int transfer(deltabox *sandbox, const struct transfer *transfer)
{
    for (bool ended_once = false;;) {
        int result = transfer_once(sandbox, transfer);
        bool ended = result == 0 || result == -EPIPE;
        if (result != -EAGAIN && (!ended || ended_once))
            return result;
        ended_once |= ended;
    }
}

int deltabox_process_write(deltabox *sandbox, int pid, const void *data, size_t size,
                           double timeout)
{
    return transfer(sandbox, &(struct transfer){pid, 0, (void *)data, size, false, timeout});
}

int deltabox_process_read(deltabox *sandbox, int pid, int stream, void *data, size_t size,
                          bool line, double timeout)
{
    if (stream != 1 && stream != 2)
        return fail(-EINVAL, "a stream to read is 1 or 2");
    return transfer(sandbox, &(struct transfer){pid, stream, data, size, line, timeout});
}

int deltabox_process_wait(deltabox *sandbox, int pid, double timeout)
{
    auto_message struct message request = {.body =
                                               json_pack("{ss si}", "verb", "wait", "pid", pid)};
    auto_message struct message reply = {0};
    auto_fd int socket = handle_send(sandbox, &request);
    TRY(socket);
    /* The first reply comes at once, and a second if the command was still running. */
    TRY(handle_await(sandbox, socket, &reply));
    if (!json_object_get(reply.body, "exit_code")) {
        message_free(&reply);
        TRY(await_ready(socket, POLLIN, pid, timeout));
        TRY(handle_await(sandbox, socket, &reply));
    }
    handle_return_connection(sandbox, take_fd(&socket));
    return (int)json_integer_value(json_object_get(reply.body, "exit_code"));
}

int deltabox_process_close_input(deltabox *sandbox, int pid)
{
    return handle_call(
        sandbox,
        json_pack("{ss si si sb}", "verb", "stream", "pid", pid, "stream", 0, "close", true), NULL);
}

int deltabox_process_kill(deltabox *sandbox, int pid)
{
    return handle_call(sandbox, json_pack("{ss si}", "verb", "kill", "pid", pid), NULL);
}

int deltabox_process_signal(deltabox *sandbox, int pid, int signal)
{
    if (signal < 0 || signal >= NSIG || pid == INT_MIN)
        return fail(-EINVAL, "a signal is a number from 0 to %d", NSIG - 1);
    return handle_call(sandbox,
                       json_pack("{ss si si sb}", "verb", "signal", "pid", abs(pid), "signal",
                                 signal, "group", pid < 0),
                       NULL);
}

int deltabox_process_resize(deltabox *sandbox, int pid, int rows, int columns)
{
    if (rows < 1 || columns < 1 || rows > USHRT_MAX || columns > USHRT_MAX)
        return fail(-EINVAL, "a terminal has from 1 to %d rows and columns", USHRT_MAX);
    return handle_call(
        sandbox, json_pack("{ss si s[ii]}", "verb", "resize", "pid", pid, "size", rows, columns),
        NULL);
}
