/* E2B's service of processes. A process is a job of the keeper, so rollback and fork keep it. */
#include <signal.h>

#include "base/fields.h"
#include "base/io.h"
#include "net/base64.h"
#include "serve/connect.h"
#include "serve/handlers.h"
#include "serve/scripts.h"
#include "serve/taps.h"

enum {
    COMMANDS_KEPT = 256,         /* before those that have ended are forgotten */
    COMMAND_KEPT_MAX = 64 << 10, /* of a request, for it to be listed in full */
    INPUT_SECONDS = 60,          /* for a process to take any of its input */
};

static int read_size(json_t *pty, int *rows, int *columns)
{
    *rows = *columns = 0;
    TRY(unpack_given(pty, "{s{s?i s?i}}", "size", "rows", rows, "cols", columns));
    return *rows < 1 || *columns < 1 || *rows > USHRT_MAX || *columns > USHRT_MAX
               ? fail(-EINVAL, "a terminal has from 1 to %d rows and columns", USHRT_MAX)
               : 0;
}

/* What runs is the keeper's to say. A job that an earlier server started is known by its words. */
static json_t *describe_job(struct guest *guest, const json_t *row)
{
    auto_locked(&guest->lock);
    json_t *known = json_object_get(guest->commands, SHORT_TEXT("%.0f", field_number(row, "job")));
    json_t *process = known ? json_copy(known)
                            : json_pack("{s{ss}}", "config", "cmd", field_text(row, "command"));
    json_object_set(process, "pid", json_object_get(row, "pid"));
    return process;
}

/* Gives an object, whose keys are the jobs' numbers. */
static int list_jobs(struct guest *guest, json_t **jobs)
{
    auto_free char *text = NULL;
    TRY(deltabox_ps(guest->sandbox, &text));
    json_auto_t *rows = json_loads(text, 0, NULL);
    *jobs = json_object();
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (field_number(row, "job"))
            json_object_set_new(*jobs, SHORT_TEXT("%.0f", field_number(row, "job")),
                                describe_job(guest, row));
    }
    return 0;
}

static size_t remember(const struct rpc *rpc, uint64_t job)
{
    struct guest *guest = rpc->guest;
    auto_locked(&guest->lock);
    if (rpc->received <= COMMAND_KEPT_MAX)
        json_object_set_new(guest->commands, SHORT_TEXT("%ju", (uintmax_t)job),
                            json_pack("{sO sO*}", "config", json_object_get(rpc->in, "process"),
                                      "tag", json_object_get(rpc->in, "tag")));
    return json_object_size(guest->commands);
}

/* A later job may have begun since the list was made. */
static void forget_ended(struct guest *guest, uint64_t newest)
{
    json_auto_t *running = NULL;
    const char *job;
    json_t *command;
    void *next;
    if (list_jobs(guest, &running) < 0)
        return;
    auto_locked(&guest->lock);
    json_object_foreach_safe(guest->commands, next, job,
                             command) if (!json_object_get(running, job) &&
                                          strtoull(job, NULL, 10) < newest)
        json_object_del(guest->commands, job);
}

static int read_words(json_t *process, string_list *words, string_list *settings)
{
    const char *program;
    json_t *arguments = json_object_get(process, "args");
    TRY(unpack_given(process, "{ss s?[]}", "cmd", &program, "args"));
    TRY(check_variables(process, "envs"));
    for (size_t i = 0; i < json_array_size(arguments); i++)
        if (!json_is_string(json_array_get(arguments, i)))
            return fail(-EINVAL, "bad request: args is a list of texts");
    vec_push(words, copy_string(program));
    field_list(process, "args", words);
    list_variables(process, "envs", settings);
    vec_push(words, NULL);
    vec_push(settings, NULL);
    return 0;
}

/* As at E2B, the time limit of the request is the command's. */
int answer_start(struct rpc *rpc)
{
    auto_strings string_list words = {0};
    auto_strings string_list settings = {0};
    auto_free char *user = NULL;
    auto_free char *directory = NULL;
    json_t *process, *pty = NULL;
    int has_input = true, rows = 0, columns = 0;
    uint64_t job;
    TRY(unpack_given(rpc->in, "{so s?o s?b s?s}", "process", &process, "pty", &pty, "stdin",
                     &has_input, "tag", &(const char *){NULL}));
    TRY(read_words(process, &words, &settings));
    if (pty)
        TRY(read_size(pty, &rows, &columns));
    TRY(rpc_user(rpc, &user));
    TRY(path_expand(rpc, field_text(process, "cwd"), &directory));
    struct deltabox_command command = {
        (const char **)words.at,
        (const char **)settings.at,
        directory,
        strtod(field_text(rpc->headers, "connect-timeout-ms"), NULL) / 1000,
        (unsigned short)rows,
        (unsigned short)columns,
        .user = user};
    int result = tap_start(rpc, &command, has_input || pty, &job);
    /* A program or a directory that is missing is a bad argument, as at E2B. */
    result = guest_explain(rpc->guest, result);
    TRY(result == -ENOENT || result == -ELIBACC ? -EINVAL : result);
    if (remember(rpc, job) % COMMANDS_KEPT == 0)
        forget_ended(rpc->guest, job);
    return 0;
}

/* Returns the pid. */
static int select_process(struct guest *guest, json_t *holder)
{
    json_auto_t *jobs = NULL;
    const char *tag = NULL, *number;
    json_t *job;
    json_int_t pid = 0;
    TRY(unpack_given(holder, "{s{s?I s?s}}", "process", "pid", &pid, "tag", &tag));
    if (!tag)
        return pid > 0 && pid <= INT_MAX ? (int)pid : fail(-ESRCH, "there is no such process");
    TRY(list_jobs(guest, &jobs));
    json_object_foreach(jobs, number, job)
        if (*tag && strcmp(field_text(job, "tag"), tag) == 0)
            return (int)field_number(job, "pid");
    return fail(-ESRCH, "no process has the tag \"%.80s\"", tag);
}

/* Only a command that runs can be selected. */
static int selected(struct rpc *rpc, json_t *holder)
{
    int pid = select_process(rpc->guest, holder);
    TRY(pid);
    TRY(deltabox_process_signal(rpc->guest->sandbox, pid, 0));
    return pid;
}

int answer_attach(struct rpc *rpc)
{
    int pid = select_process(rpc->guest, rpc->in);
    return pid < 0 ? pid : tap_join(rpc, pid);
}

int answer_processes(struct rpc *rpc)
{
    json_auto_t *jobs = NULL;
    const char *number;
    json_t *job;
    TRY(list_jobs(rpc->guest, &jobs));
    json_t *list = json_array();
    json_object_foreach(jobs, number, job)
        json_array_append(list, job);
    return reply_json(rpc, 200, json_pack("{so}", "processes", list));
}

int answer_resize(struct rpc *rpc)
{
    int pid = selected(rpc, rpc->in), rows, columns;
    TRY(pid);
    if (!json_object_get(rpc->in, "pty"))
        return 0;
    TRY(read_size(json_object_get(rpc->in, "pty"), &rows, &columns));
    return deltabox_process_resize(rpc->guest->sandbox, pid, rows, columns);
}

int answer_signal(struct rpc *rpc)
{
    const char *name = field_text(rpc->in, "signal");
    double number = field_number(rpc->in, "signal");
    int pid = selected(rpc, rpc->in);
    TRY(pid);
    if (number == SIGKILL || strcmp(name, "SIGNAL_SIGKILL") == 0)
        return deltabox_process_kill(rpc->guest->sandbox, pid);
    if (number == SIGTERM || strcmp(name, "SIGNAL_SIGTERM") == 0)
        return deltabox_process_signal(rpc->guest->sandbox, pid, SIGTERM);
    return fail(-ENOTSUP, "a signal is SIGNAL_SIGTERM or SIGNAL_SIGKILL");
}

int answer_close_input(struct rpc *rpc)
{
    int pid = selected(rpc, rpc->in);
    return pid < 0 ? pid : deltabox_process_close_input(rpc->guest->sandbox, pid);
}

static int write_input(struct guest *guest, int pid, const json_t *holder)
{
    const json_t *input = json_object_get(holder, "input");
    auto_vec buffer bytes = {0};
    if (!base64_decode(field_text(input, json_object_get(input, "pty") ? "pty" : "stdin"), &bytes))
        return fail(-EINVAL, "bad request: the input is not base64");
    for (size_t done = 0; done < bytes.count;) {
        int put = deltabox_process_write(guest->sandbox, pid, bytes.at + done, bytes.count - done,
                                         INPUT_SECONDS);
        if (put == -EINVAL)
            return fail(-EPIPE, "the input of pid %d is closed, or it was started with none", pid);
        TRY(put);
        done += (size_t)put;
    }
    return 0;
}

int answer_input(struct rpc *rpc)
{
    int pid = selected(rpc, rpc->in);
    return pid < 0 ? pid : write_input(rpc->guest, pid, rpc->in);
}

/* The first message names the process, which becomes the state. */
static int take_message(struct rpc *rpc, const json_t *message)
{
    json_t *start = json_object_get(message, "start"), *data = json_object_get(message, "data");
    if (start && !rpc->state) {
        int pid = selected(rpc, start);
        TRY(pid);
        rpc->state = copy_bytes(&pid, sizeof pid);
        rpc->free_state = free;
    }
    if (!rpc->state)
        return fail(-EINVAL, "bad request: a stream of input begins with its process");
    return data ? write_input(rpc->guest, *(int *)rpc->state, data) : 0;
}

int receive_input(struct rpc *rpc, const char *data, size_t size)
{
    buffer *body = &rpc->body;
    size_t used = 0;
    buffer_add(body, data, size);
    for (;;) {
        json_auto_t *message = NULL;
        TRY(envelope_parse(body, &used, &message));
        if (!message)
            break;
        TRY(take_message(rpc, message));
    }
    if (used)
        memmove(body->at, body->at + used, body->count -= used);
    return 0;
}

int answer_input_end(struct rpc *rpc)
{
    if (rpc->body.count)
        return fail(-EINVAL, "bad request: its last message is cut short");
    rpc->reply.type = CONNECT_STREAM_TYPE;
    envelope_add(&rpc->reply.bytes, json_object());
    envelope_add_end(&rpc->reply.bytes, 0);
    return 0;
}
