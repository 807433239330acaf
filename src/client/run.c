/* A command that the caller waits for: pumps its pipes until the keeper reports its exit. */
#include "client/run.h"

#include "base/fields.h"
#include "base/io.h"
#include "base/pipe.h"
#include "base/wait.h"
#include "client/collector.h"
#include "client/command.h"

enum { CHUNK = 65536 };

struct deltabox_run {
    deltabox *sandbox;
    struct deltabox_io io; /* `input` is what is left to write */
    int pid, socket, pipes[3];
    int exit_code; /* of a program that could not be run, or 0 */
    struct collector output;
    struct deltabox_cost cost;
    bool is_agent; /* whoever supervises it picks the refusals to tell */
    char incoming[CHUNK], outgoing[CHUNK];
};

static int deliver(deltabox_run *run, int stream, const void *data, size_t size)
{
    return collector_add(&run->output, &run->io, stream, data, size);
}

/* Returns how many bytes it passed on. */
static int pump_output(deltabox_run *run, int stream, size_t most)
{
    ssize_t got = read(run->pipes[stream], run->outgoing, most < CHUNK ? most : CHUNK);
    if (got == 0)
        close_fd(&run->pipes[stream]);
    if (got <= 0)
        return 0;
    TRY(deliver(run, stream, run->outgoing, (size_t)got));
    return (int)got;
}

static void pump_input(deltabox_run *run)
{
    if (!run->io.input_size) {
        ssize_t got = read(STDIN_FILENO, run->incoming, CHUNK);
        run->io.input = run->incoming;
        run->io.input_size = got > 0 ? (size_t)got : 0;
        run->io.forward_stdin = got > 0 || (got < 0 && (errno == EINTR || errno == EAGAIN));
        return;
    }
    ssize_t put = write_quietly(run->pipes[0], run->io.input, run->io.input_size);
    if (put > 0) {
        run->io.input = (const char *)run->io.input + put;
        run->io.input_size -= (size_t)put;
    } else if (errno == EPIPE) {
        run->io.input_size = run->io.forward_stdin = false;
    }
}

static int pump_until_exit(deltabox_run *run)
{
    for (;;) {
        if (!run->io.input_size && !run->io.forward_stdin)
            close_fd(&run->pipes[0]);
        struct pollfd events[] = {
            {.fd = run->pipes[0], .events = POLLOUT},
            {.fd = run->pipes[1], .events = POLLIN},
            {.fd = run->pipes[2], .events = POLLIN},
            {.fd = run->socket, .events = POLLIN},
        };
        if (!run->io.input_size && run->io.forward_stdin)
            events[0] = (struct pollfd){.fd = STDIN_FILENO, .events = POLLIN};
        if (wait_poll(events, COUNT(events), -1) < 0)
            return fail_errno("wait for the command");
        if (events[3].revents)
            return 0;
        if (events[0].revents)
            pump_input(run);
        for (int stream = 1; stream < 3; stream++)
            if (events[stream].revents)
                TRY(pump_output(run, stream, CHUNK));
    }
}

/* Only what waits now: a child that was left running may never stop printing. */
static int pump_rest(deltabox_run *run, int stream)
{
    int got = 1;
    for (size_t left = pipe_pending(run->pipes[stream]); left && got; left -= (size_t)got)
        TRY(got = pump_output(run, stream, left));
    return 0;
}

void tell_refusals(const json_t *rows)
{
    enum { TOLD_MAX = 10 };
    for (size_t i = 0; i < json_array_size(rows) && i < TOLD_MAX; i++) {
        const json_t *row = json_array_get(rows, i);
        if (strstr("privilege key", field_text(row, "kind")))
            notify("%s; use %s", field_text(row, "what"), field_text(row, "flag"));
        else if (*field_text(row, "command"))
            notify("network: %s was refused; to allow it: %s", field_text(row, "what"),
                   field_text(row, "command"));
        else
            notify("%s: %s%s; a sandbox made with %s would allow it", field_text(row, "kind"),
                   field_text(row, "what"),
                   strstr("network pids", field_text(row, "kind")) ? " was refused" : "",
                   field_text(row, "flag"));
    }
}

static int await_exit(deltabox_run *run, struct deltabox_result *result)
{
    auto_message struct message reply = {0};
    int timed_out;
    TRY(pump_until_exit(run));
    TRY(handle_await(run->sandbox, run->socket, &reply));
    TRY(message_unpack(&reply, "{si sb}", "exit_code", &result->exit_code, "timed_out",
                       &timed_out));
    result->timed_out = timed_out;
    result->out_of_memory = field_flag(reply.body, "out_of_memory");
    run->cost = (struct deltabox_cost){field_number(reply.body, "duration"),
                                       field_number(reply.body, "cpu_time"),
                                       (size_t)field_number(reply.body, "peak_memory")};
    TRY(pump_rest(run, 1));
    TRY(pump_rest(run, 2));
    if (!run->is_agent)
        tell_refusals(json_object_get(reply.body, "refusals"));
    auto_message struct message release = {.body = json_pack("{ss}", "verb", "release")};
    if (message_send(run->socket, &release) == 0)
        handle_return_connection(run->sandbox, take_fd(&run->socket));
    return 0;
}

int deltabox_run_finish(deltabox_run *run, struct deltabox_result *result)
{
    *result = (struct deltabox_result){.exit_code = run->exit_code};
    if (!run->exit_code)
        TRY(await_exit(run, result));
    result->out = collector_take(&run->output, 1);
    result->err = collector_take(&run->output, 2);
    return 0;
}

static deltabox_run *run_new(deltabox *sandbox, const struct deltabox_io *io)
{
    deltabox_run *run = must(malloc(sizeof *run));
    memset(run, 0, offsetof(deltabox_run, incoming));
    run->sandbox = sandbox;
    run->socket = run->pipes[0] = run->pipes[1] = run->pipes[2] = -1;
    if (io)
        run->io = *io;
    return run;
}

/* The reply has those from `first` on. */
static void take_pipes(deltabox_run *run, size_t first, struct message *reply)
{
    for (size_t i = 0; i < reply->fd_count && first + i < COUNT(run->pipes); i++)
        run->pipes[first + i] = take_fd(&reply->fds[i]);
    message_free(reply);
}

static int hand_over(deltabox_run *run, int result, deltabox_run **ret)
{
    if (result < 0)
        return deltabox_run_free(run), result;
    *ret = run;
    return 0;
}

static int start(deltabox_run *run, const struct deltabox_command *command)
{
    struct started started = {0};
    run->socket = command_start(run->sandbox, command, "attached", &started);
    take_pipes(run, 0, &started.reply);
    TRY(run->socket);
    run->pid = started.pid;
    if (!started.exec_error)
        return 0;
    run->exit_code = started.exec_error == ENOENT ? 127 : 126;
    error_set(started.exec_error, "deltabox: cannot run %s", command->argv[0]);
    auto_free char *line = format_string("%s\n", deltabox_error());
    return deliver(run, 2, line, strlen(line));
}

int deltabox_run_start(deltabox *sandbox, const struct deltabox_command *command,
                       const struct deltabox_io *io, deltabox_run **ret)
{
    deltabox_run *run = run_new(sandbox, io);
    run->is_agent = command->agent;
    return hand_over(run, start(run, command), ret);
}

int run_start_outlasting(deltabox *sandbox, const struct deltabox_command *command,
                         bool keeps_input, const struct deltabox_io *io, struct run_facts *facts,
                         deltabox_run **ret)
{
    deltabox_run *run = run_new(sandbox, io);
    struct started started = {0};
    run->socket =
        command_start(sandbox, command, keeps_input ? "interactive" : "outlasting", &started);
    run->pid = started.pid;
    *facts = (struct run_facts){started.pid, (uint64_t)field_number(started.reply.body, "job"),
                                command->columns};
    take_pipes(run, 0, &started.reply);
    return hand_over(run, run->socket < 0 ? run->socket : command_check(command, &started), ret);
}

int run_attach(deltabox *sandbox, int pid, const struct deltabox_io *io, struct run_facts *facts,
               deltabox_run **ret)
{
    deltabox_run *run = run_new(sandbox, io);
    auto_message struct message request = {.body =
                                               json_pack("{ss si}", "verb", "attach", "pid", pid)};
    struct message reply = {0};
    run->pid = pid;
    run->socket = handle_send(sandbox, &request);
    int result = run->socket < 0 ? run->socket : handle_await(sandbox, run->socket, &reply);
    *facts = (struct run_facts){pid, 0, field_flag(reply.body, "terminal")};
    take_pipes(run, 1, &reply);
    return hand_over(run, result, ret);
}

void deltabox_run_cost(const deltabox_run *run, struct deltabox_cost *cost)
{
    *cost = run->cost;
}

int deltabox_run_pid(const deltabox_run *run)
{
    return run->pid;
}

int deltabox_run_kill(deltabox_run *run)
{
    auto_message struct message reply = {0};
    struct pollfd exited = {.fd = run->socket, .events = POLLIN};
    /* Once it has exited, its pid may be another's. */
    if (run->exit_code || run->socket < 0 || poll(&exited, 1, 0) > 0)
        return 0;
    TRY(deltabox_process_kill(run->sandbox, run->pid));
    TRY(handle_await(run->sandbox, run->socket, &reply));
    close_fd(&run->socket);
    return 0;
}

void deltabox_run_free(deltabox_run *run)
{
    if (!run)
        return;
    close_fd(&run->socket);
    for (size_t i = 0; i < COUNT(run->pipes); i++)
        close_fd(&run->pipes[i]);
    collector_free(&run->output);
    free(run);
}

int deltabox_exec_with(deltabox *sandbox, const struct deltabox_command *command,
                       const struct deltabox_io *io, struct deltabox_result *result,
                       struct deltabox_cost *cost)
{
    deltabox_run *run = NULL;
    TRY(deltabox_run_start(sandbox, command, io, &run));
    int outcome;
    while ((outcome = deltabox_run_finish(run, result)) == -EINTR)
        ;
    if (cost)
        deltabox_run_cost(run, cost);
    deltabox_run_free(run);
    return outcome;
}

int deltabox_exec(deltabox *sandbox, const struct deltabox_command *command,
                  const struct deltabox_io *io, struct deltabox_result *result)
{
    return deltabox_exec_with(sandbox, command, io, result, NULL);
}

void deltabox_result_free(struct deltabox_result *result)
{
    free(result->out.data);
    free(result->err.data);
    *result = (struct deltabox_result){0};
}
