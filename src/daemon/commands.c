/* Requests about commands. Clients get the pipes themselves, so no data passes through a keeper. */
#include "base/fields.h"
#include "base/host.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/requests.h"
#include "engine/jobs/environment.h"
#include "engine/live/live.h"
#include "engine/policy/privileges.h"

static const struct start_mode {
    const char *name;
    enum job_mode mode;
    bool outlasts, keeps_input;
} start_modes[] = {
    {"attached", JOB_ATTACHED, false, false},  {"detached", JOB_DETACHED, false, false},
    {"piped", JOB_PIPED, false, true},         {"outlasting", JOB_ATTACHED, true, false},
    {"interactive", JOB_ATTACHED, true, true}, {"repl", JOB_REPL, false, true},
};

static int find_mode(const char *name, const struct start_mode **mode)
{
    for (*mode = start_modes; *mode < start_modes + COUNT(start_modes); ++*mode)
        if (strcmp(name, (*mode)->name) == 0)
            return 0;
    return fail(-EBADMSG, "malformed request: there is no mode \"%.80s\"", name);
}

/* The request has the directory, the user, the arguments, the settings, and the caller's variables.
 */
static int build_command(const struct request *request, struct command *command)
{
    auto_vec string_list all = {0};
    int arguments, settings;
    TRY(message_unpack(&request->in, "{si si si}", "arguments", &arguments, "settings", &settings,
                       "umask", &command->umask));
    unpack_strings(&request->in.bytes, &all);
    size_t named = 2 + (size_t)arguments + (size_t)settings;
    if (arguments < 1 || settings < 0 || named > all.count)
        return fail(-EBADMSG, "malformed request: there is no command");
    struct command_request asked = {all.at[1],
                                    all.at[0],
                                    {all.at + 2, (size_t)arguments, 0},
                                    {all.at + 2 + arguments, (size_t)settings, 0},
                                    {all.at + named, all.count - named, 0}};
    return environment_build(&request->sandbox->confinement, request->sandbox->live, &asked,
                             command);
}

/* A process can only lower what it has from init, and a rebuild only what it has from the keeper.
 * Returns what the caller has more of than can be given, or NULL. */
static const char *make_room_for(const struct request *request, struct resources *wanted)
{
    pid_t init = request->sandbox->live->jail.init;
    resources_read(json_object_get(request->in.body, "resources"), wanted);
    const char *lacks = resources_lacking(0, wanted);
    if (!lacks && !host.privileged)
        return NULL;
    if (lacks)
        resources_raise(0, wanted);
    resources_raise(init, wanted);
    return lacks ? resources_lacking(0, wanted) : NULL;
}

int request_give(struct request *request, int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return fail_errno("pass a pipe");
    request->out.fds[request->out.fd_count++] = copy;
    return 0;
}

static int give_output(struct request *request, const struct job *job)
{
    request->client->attached = request->client->awaited = job->facts.id;
    TRY(request_give(request, job->pipes[1]));
    return request_give(request, job->pipes[2]);
}

static int read_size(const struct request *request, struct winsize *size)
{
    int rows, columns;
    TRY(message_unpack(&request->in, "{s[ii]}", "size", &rows, &columns));
    *size = (struct winsize){.ws_row = (unsigned short)rows, .ws_col = (unsigned short)columns};
    return 0;
}

int serve_exec(struct request *request)
{
    struct sandbox *sandbox = request->sandbox;
    auto_vec struct command command = {0};
    const char *mode_name;
    double timeout = 0;
    int pinned = false;
    struct winsize size = {0};
    struct job_facts facts = {0};
    TRY(message_unpack(&request->in, "{ss s?F s?b}", "mode", &mode_name, "timeout", &timeout, "pin",
                       &pinned));
    facts.is_agent = field_flag(request->in.body, "agent");
    facts.is_tools = field_flag(request->in.body, "tool");
    facts.merges_output = field_flag(request->in.body, "merged");
    facts.pinned = pinned || facts.is_agent;
    if (facts.is_agent && jobs_agent(&sandbox->jobs))
        return fail(-EBUSY, "an agent runs in it already");
    facts.has_terminal = json_object_get(request->in.body, "size");
    if (facts.has_terminal)
        TRY(read_size(request, &size));
    sandbox->live->processes.has_pins |= facts.pinned;
    const struct start_mode *mode;
    TRY(find_mode(mode_name, &mode));
    facts.mode = mode->mode;
    facts.input_open = mode->keeps_input;
    sandbox_follow_home(sandbox);
    TRY(build_command(request, &command));
    const char *lacks = make_room_for(request, &command.resources);
    double longest = field_number(sandbox->confinement.policy, "timeout");
    /* For a REPL, the limit is on each of its commands. */
    bool is_capped = facts.mode != JOB_REPL && longest > 0 && (timeout <= 0 || timeout > longest);
    timeout = is_capped ? longest : timeout;
    struct job *job = NULL;
    auto_fd int input = -1;
    int exec_error = 0;
    TRY(jobs_start(&sandbox->jobs, &sandbox->live->jail, &command, facts, size, &job, &input,
                   &exec_error));
    request->out.body = json_pack("{si si ss*}", "pid", job ? job->facts.pid : 0, "exec_error",
                                  exec_error, "lacks", lacks);
    if (job) {
        job->serial = sandbox->confinement.refusals.serial;
        job->is_capped = is_capped;
        job->outlasts = mode->outlasts;
        json_object_set_new(request->out.body, "job", json_integer((json_int_t)job->facts.id));
    }
    if (job && facts.mode == JOB_REPL) {
        job->lock = repl_lock_new(request->client->socket);
        job->lock->is_unnamed = true;
    }
    if (job && timeout > 0 && timeout < 1e9)
        job->facts.deadline = monotonic_ns() + (int64_t)(timeout * 1e9);
    if (!job || facts.mode != JOB_ATTACHED)
        return 0;
    TRY(request_give(request, input));
    return give_output(request, job);
}

/* A client that leaves before its command has exited takes the command with it. */
int serve_release(struct request *request)
{
    struct job *job = jobs_find(&request->sandbox->jobs, request->client->attached);
    if (job && request->client->awaited && !job->facts.exited)
        job_abandon(job, &request->sandbox->live->jail);
    if (job)
        job_detach(job);
    request->client->attached = request->client->awaited = 0;
    return REPLY_LATER;
}

static int find_job(const struct request *request, struct job **job)
{
    int pid;
    TRY(message_unpack(&request->in, "{si}", "pid", &pid));
    *job = jobs_find_pid(&request->sandbox->jobs, pid);
    return *job ? 0 : fail(-ESRCH, "no command with pid %d was started in it", pid);
}

static int find_running_job(const struct request *request, struct job **job)
{
    TRY(find_job(request, job));
    return (*job)->facts.exited ? fail(-ESRCH, "pid %d has exited", (*job)->facts.pid) : 0;
}

int serve_attach(struct request *request)
{
    struct job *job = NULL;
    TRY(find_running_job(request, &job));
    TRY(job_attach(job));
    request->out.body = json_pack("{sb}", "terminal", job->facts.has_terminal);
    return give_output(request, job);
}

int serve_signal(struct request *request)
{
    struct job *job = NULL;
    int signal, group;
    TRY(find_running_job(request, &job));
    TRY(message_unpack(&request->in, "{si sb}", "signal", &signal, "group", &group));
    return jail_signal(&request->sandbox->live->jail, group ? -job->facts.pid : job->facts.pid,
                       signal);
}

int serve_stream(struct request *request)
{
    struct job *job = NULL;
    int stream, close = false;
    TRY(find_job(request, &job));
    TRY(message_unpack(&request->in, "{si s?b}", "stream", &stream, "close", &close));
    bool is_kept = job->facts.mode == JOB_PIPED || (stream == 0 && job->facts.input_open);
    if (!is_kept || stream < 0 || stream > 2)
        return fail(-EINVAL, "pid %d has no such pipe; start it with spawn", job->facts.pid);
    if (close)
        return job_set_input(job, false);
    if (stream == 0 && !job->facts.input_open)
        return fail(-EPIPE, "the input of pid %d is closed", job->facts.pid);
    return request_give(request, job->pipes[stream]);
}

int serve_wait(struct request *request)
{
    struct job *job = NULL;
    TRY(find_job(request, &job));
    request->client->awaited = job->facts.id;
    /* A job that still runs gets an empty reply first, so that a client can wait for no time. */
    return job->facts.exited ? REPLY_LATER : 0;
}

int serve_kill(struct request *request)
{
    struct job *job = NULL;
    TRY(find_job(request, &job));
    return job_kill(job, &request->sandbox->live->jail);
}

int serve_resize(struct request *request)
{
    struct job *job = NULL;
    struct winsize size;
    TRY(find_job(request, &job));
    TRY(read_size(request, &size));
    if (!job->facts.has_terminal)
        return fail(-ENOTTY, "pid %d has no terminal", job->facts.pid);
    relay_resize(&job->relay, size);
    return 0;
}

json_t *request_describe_exit(struct sandbox *sandbox, struct job *job)
{
    confinement_gather_refusals(&sandbox->confinement, sandbox->live);
    privileges_note_exit(&sandbox->confinement, sandbox->live, job->facts.exit_code);
    if (job->facts.timed_out && job->is_capped)
        refusals_note(&sandbox->confinement.refusals, "timeout",
                      "a command was ended at the sandbox's time limit", "a longer --timeout", 1);
    job->is_capped = false;
    int64_t duration = job->started_at && job->ended_at ? job->ended_at - job->started_at : 0;
    json_auto_t *kills = refusals_since(&sandbox->confinement.refusals, job->serial, "memory");
    return json_pack("{sf sf sI si sb sb so}", "duration", (double)duration / 1e9, "cpu_time",
                     (double)job->exit.cpu_us / 1e6, "peak_memory", job->exit.peak_memory,
                     "exit_code", job->facts.exit_code, "timed_out", job->facts.timed_out,
                     "out_of_memory",
                     job->facts.exit_code == 128 + SIGKILL && json_array_size(kills), "refusals",
                     refusals_since(&sandbox->confinement.refusals, job->serial, NULL));
}

void request_finish_wait(struct keeper *keeper, struct client *client)
{
    struct job *job = jobs_find(&keeper->sandbox.jobs, client->awaited);
    if (!client->awaited || (job && !job->facts.exited))
        return;
    auto_message struct message reply = {0};
    int result = 0;
    if (job)
        reply.body = request_describe_exit(&keeper->sandbox, job);
    else if (keeper->sandbox.live->jail.init)
        result = fail(-ECANCELED, "the command was ended by a rollback of \"%s\"",
                      keeper->sandbox.location.name);
    else
        result = fail(-ESRCH, "\"%s\" lost its processes", keeper->sandbox.location.name);
    message_reply(client->socket, result, &reply);
    client->awaited = 0;
}
