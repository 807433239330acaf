/* The steps of talking to a shell or a kernel; see base/repl.h. A client names a REPL by its key to
 * lock it, and its connection then stands for the lock. */
#include <signal.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/repl.h"
#include "daemon/requests.h"
#include "engine/jobs/repl_records.h"
#include "engine/live/live.h"

static int root_of(const struct request *request)
{
    return request->sandbox->live->jail.root;
}

static int open_proc(const struct request *request)
{
    return open_in_root(root_of(request), "/proc", O_DIRECTORY);
}

static const char *key_of(const struct request *request)
{
    return field_text(request->in.body, "key");
}

/* `*job` is NULL for one that has ended. */
static int find_named(const struct request *request, json_t **record, struct job **job)
{
    TRY(repl_record_read(root_of(request), key_of(request), record));
    *job = repl_record_job(*record, &request->sandbox->jobs);
    return 0;
}

static int find_running(const struct request *request, json_t **record, struct job **job)
{
    TRY(find_named(request, record, job));
    return *job && !(*job)->facts.exited
               ? 0
               : fail(-EOWNERDEAD,
                      "its %.*s \"%.80s\" has ended; restart it, or roll back to when it ran",
                      REPL_TITLE(key_of(request)));
}

static struct job *locked_by(const struct request *request)
{
    vec_each(job, &request->sandbox->jobs.all)
        if (job->lock && job->lock->holder == request->client->socket)
            return job;
    return NULL;
}

static int find_locked(const struct request *request, struct job **job)
{
    *job = locked_by(request);
    return *job && !(*job)->lock->is_rolled_back
               ? 0
               : fail(-ECANCELED, "a rollback came during the command in its %.*s \"%.80s\"",
                      REPL_TITLE(key_of(request)));
}

/* Other sandboxes of the same name differ in it, and a stop keeps it. */
static json_t *identity_of(const struct location *location)
{
    struct statx status = {0};
    statx(location->dir, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status);
    return json_sprintf("%s %llu %lld.%u", location->name, (unsigned long long)status.stx_ino,
                        (long long)status.stx_btime.tv_sec, status.stx_btime.tv_nsec);
}

static int give_owned(struct request *request, int fd)
{
    TRY(fd);
    request->out.fds[request->out.fd_count++] = fd;
    return 0;
}

static int hand_over(struct request *request, struct job *job, const json_t *options)
{
    const struct sandbox *sandbox = request->sandbox;
    request->out.body = json_pack("{sb so sf sb}", "abandoned", job->is_abandoned, "sandbox",
                                  identity_of(&sandbox->location), "longest",
                                  field_number(sandbox->confinement.policy, "timeout"),
                                  "keep_seeds", field_flag(options, "keep_seeds"));
    for (int i = 0; i < 3; i++)
        TRY(request_give(request, job->pipes[i]));
    TRY(give_owned(request, repl_lock_open_notices(job->lock)));
    if (job->facts.exited)
        repl_lock_revoke(job->lock, false);
    return 0;
}

/* For the job that the connection has just started, and has locked since. */
static int step_name(struct request *request)
{
    struct job *job = NULL;
    json_t *options = json_object_get(request->in.body, "options");
    TRY(find_locked(request, &job));
    TRY(repl_record_add(root_of(request), key_of(request), job, options));
    job->lock->is_unnamed = false;
    if (!job->facts.exited)
        write_all(job->pipes[0], request->in.bytes.at, request->in.bytes.count);
    return hand_over(request, job, options);
}

static int step_lock(struct request *request)
{
    json_auto_t *record = NULL;
    struct job *job = NULL;
    TRY(find_running(request, &record, &job));
    if (job->lock) {
        request->out.body = json_pack("{sb}", "busy", true);
        return give_owned(request, repl_lock_open_release(job->lock));
    }
    job->lock = repl_lock_new(request->client->socket);
    const json_t *earlier = json_object_get(record, "earlier");
    for (size_t i = 0; i < json_array_size(earlier); i++)
        vec_push(&job->lock->foreground.earlier,
                 (pid_t)json_integer_value(json_array_get(earlier, i)));
    return hand_over(request, job, json_object_get(record, "options"));
}

/* While no command runs. A failure does no harm, and on a full disk a command must make room. */
static int note_earlier(const struct request *request, const struct job *job)
{
    struct foreground *foreground = &job->lock->foreground;
    auto_fd int proc = open_proc(request);
    if (field_flag(request->in.body, "kill_rest"))
        foreground_signal(foreground, proc, job->facts.pid, SIGKILL);
    foreground_begin(foreground, proc, job->facts.pid);
    json_auto_t *record = NULL;
    json_auto_t *earlier = json_array();
    TRY(repl_record_read(root_of(request), key_of(request), &record));
    vec_each(pid, &foreground->earlier)
        json_array_append_new(earlier, json_integer(*pid));
    if (json_equal(earlier, json_object_get(record, "earlier")))
        return 0;
    json_object_set(record, "earlier", earlier);
    return repl_record_write(root_of(request), key_of(request), record);
}

static int64_t cpu_us_of(const struct request *request, const struct job *job)
{
    auto_fd int process =
        open_in_root(root_of(request), SHORT_TEXT("/proc/%d", job->facts.pid), O_DIRECTORY);
    return job->facts.exited ? job->exit.cpu_us : status_cpu_us(process);
}

/* The keeper writes the line that starts the command, so that no rollback can come just before. */
static int step_begin(struct request *request)
{
    struct job *job = NULL;
    TRY(find_locked(request, &job));
    note_earlier(request, job);
    job->is_abandoned = false;
    job->serial = request->sandbox->confinement.refusals.serial;
    job->lock->began_at = monotonic_ns();
    job->lock->cpu_us_before = cpu_us_of(request, job);
    if (job->facts.exited)
        return 0;
    return write_all(job->pipes[0], request->in.bytes.at, request->in.bytes.count);
}

static int step_check(struct request *request)
{
    struct job *job = NULL;
    return find_locked(request, &job);
}

static void interrupt(const struct request *request, struct job *job, int signal)
{
    auto_fd int proc = open_proc(request);
    if (job->facts.exited)
        return;
    /* First, so that it does not go on to its next command when this one dies. */
    foreground_tell_repl(proc, job->facts.pid, REPL_SIGNAL);
    if (signal == SIGKILL)
        foreground_tell_repl(proc, job->facts.pid, SIGCONT);
    foreground_signal(&job->lock->foreground, proc, job->facts.pid, signal);
}

static int step_signal(struct request *request)
{
    struct job *job = NULL;
    TRY(find_locked(request, &job));
    interrupt(request, job, field_flag(request->in.body, "force") ? SIGKILL : SIGINT);
    return 0;
}

/* It is described as if it were a job. Unless the REPL has exited, the client knows its exit code.
 */
static json_t *describe_command(const struct request *request, const struct job *job)
{
    const json_t *body = request->in.body, *exit_code = json_object_get(body, "exit_code");
    int64_t cpu_us = cpu_us_of(request, job) - job->lock->cpu_us_before;
    struct job command = {.facts = job->facts,
                          .serial = job->serial,
                          .is_capped = field_flag(body, "capped"),
                          .started_at = job->lock->began_at,
                          .ended_at = monotonic_ns(),
                          .exit.cpu_us = cpu_us > 0 ? cpu_us : 0};
    if (exit_code)
        command.facts.exit_code = (int)json_integer_value(exit_code);
    command.facts.timed_out = field_flag(body, "timed_out");
    return request_describe_exit(request->sandbox, &command);
}

static int step_unlock(struct request *request)
{
    const json_t *body = request->in.body;
    struct job *job = NULL;
    int result = find_locked(request, &job);
    if (result == 0) {
        request->out.body = describe_command(request, job);
        job->is_abandoned = field_flag(body, "abandoned");
        if (!job->is_abandoned && !job->facts.exited)
            note_earlier(request, job);
    }
    if (job)
        repl_lock_free(&job->lock);
    return result;
}

void request_abandon_repl(struct request *request)
{
    struct job *job = locked_by(request);
    if (!job)
        return;
    if (job->lock->is_unnamed) {
        job_kill(job, &request->sandbox->live->jail);
    } else if (job->lock->began_at && !job->lock->is_rolled_back) {
        interrupt(request, job, SIGINT);
        job->is_abandoned = true;
    }
    repl_lock_free(&job->lock);
}

/* Whoever has the lock does it, since only that client can tell when the command has ended. */
static int step_interrupt(struct request *request)
{
    json_auto_t *record = NULL;
    struct job *job = NULL;
    TRY(find_running(request, &record, &job));
    bool is_told = job->lock && write(job->lock->notices, "", 1) > 0;
    request->out.body = json_pack("{sb}", "told", is_told);
    return 0;
}

static int step_find(struct request *request)
{
    json_auto_t *record = NULL;
    struct job *job = NULL;
    return find_named(request, &record, &job);
}

static int step_remove(struct request *request)
{
    json_auto_t *record = NULL;
    struct job *job = NULL;
    TRY(find_named(request, &record, &job));
    if (job)
        TRY(job_kill(job, &request->sandbox->live->jail));
    request->out.body = json_pack("{sO?}", "options", json_object_get(record, "options"));
    return repl_record_remove(root_of(request), key_of(request));
}

static int step_list(struct request *request)
{
    json_auto_t *records = repl_records_read(root_of(request));
    json_t *list = json_array(), *record;
    const char *key;
    request->out.body = json_pack("{so}", "list", list);
    json_object_foreach(records, key, record) {
        const struct job *job = repl_record_job(record, &request->sandbox->jobs);
        const json_t *options = json_object_get(record, "options");
        int kind = (int)strcspn(key, ".");
        json_array_append_new(
            list, json_pack("{ss# ss sI ss? sb}", "kind", key, kind, "name", key + kind + 1, "pid",
                            json_integer_value(json_object_get(record, "pid")), "cwd",
                            json_string_value(json_object_get(options, "cwd")), "ended",
                            !job || job->facts.exited));
    }
    return 0;
}

int serve_repl(struct request *request)
{
    static const struct {
        const char *name;
        int (*run)(struct request *request);
    } steps[] = {{"name", step_name},   {"lock", step_lock},           {"begin", step_begin},
                 {"check", step_check}, {"signal", step_signal},       {"unlock", step_unlock},
                 {"find", step_find},   {"interrupt", step_interrupt}, {"remove", step_remove},
                 {"list", step_list}};
    const char *name = field_text(request->in.body, "step");
    for (size_t i = 0; i < COUNT(steps); i++)
        if (strcmp(name, steps[i].name) == 0)
            return steps[i].run(request);
    return fail(-EBADMSG, "malformed request: there is no step \"%.80s\"", name);
}
