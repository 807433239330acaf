#include "engine/jobs/jobs.h"

#include <sys/wait.h>

#include "base/io.h"
#include "proc/fd/pty.h"

/* How many piped jobs that have exited keep their exit code and unread output. */
enum { FINISHED_KEPT = 64 };
#define SPARED_NS 10000000000LL

static void job_close(struct job *job)
{
    relay_stop(&job->relay);
    repl_lock_free(&job->lock);
    for (int i = 0; i < 3; i++) {
        close_fd(&job->pipes[i]);
        close_fd(&job->writers[i]);
    }
}

void jobs_free(struct jobs *jobs)
{
    vec_each(job, &jobs->all)
        job_close(job);
    vec_free(&jobs->all);
    vec_free(&jobs->streams);
}

/* Close the job even on failure. */
static int job_open(struct job *job, struct job_facts facts)
{
    *job = (struct job){
        .facts = facts, .pipes = {-1, -1, -1}, .writers = {-1, -1, -1}, .relay = RELAY_NONE};
    for (int i = 0; i < 3; i++) {
        int ends[2];
        struct stat status;
        if (pipe2(ends, O_CLOEXEC) < 0)
            return fail_errno("make a pipe");
        job->pipes[i] = ends[0];
        job->writers[i] = ends[1];
        /* A program that has changed user can still open /dev/stdout. */
        if (fstat(ends[0], &status) < 0 || fchmod(ends[0], 0666) < 0 ||
            fcntl(ends[i == 0], F_SETFL, O_NONBLOCK) < 0)
            return fail_errno("set up a pipe");
        job->inodes[i] = status.st_ino;
    }
    job->facts.input_open = false;
    return 0;
}

int job_set_input(struct job *job, bool open)
{
    if (job->facts.input_open == open)
        return 0;
    /* A writing end can be opened only while there is a reader, which the old handle is. */
    int fd = reopen(job->pipes[0], (open ? O_WRONLY : O_RDONLY) | O_NONBLOCK);
    TRY(fd);
    close_fd(&job->pipes[0]);
    job->pipes[0] = fd;
    job->facts.input_open = open;
    return 0;
}

static void close_writers(struct job *job)
{
    for (int i = 0; i < 3; i++)
        close_fd(&job->writers[i]);
}

void job_detach(struct job *job)
{
    close_writers(job);
    job->facts.mode = JOB_DETACHED;
}

int job_attach(struct job *job)
{
    if (job->facts.mode != JOB_DETACHED)
        return fail(-EBUSY, "another client reads the output of pid %d", job->facts.pid);
    for (int i = 1; i < 3; i++) {
        int fd = reopen(job->pipes[i], O_WRONLY | O_NONBLOCK);
        if (fd < 0)
            return close_writers(job), fd;
        job->writers[i] = fd;
        job->drained[i] = false;
    }
    job->facts.mode = JOB_ATTACHED;
    job->outlasts = true;
    return 0;
}

static uint64_t tag_of(const struct job *job)
{
    return job->facts.id | (job->facts.pinned && !job->facts.is_agent ? TAG_PINNED : 0);
}

pid_t jobs_agent(const struct jobs *jobs)
{
    vec_each(job, &jobs->all)
        if (job->facts.is_agent && !job->facts.exited)
            return job->facts.pid;
    return 0;
}

int job_kill(const struct job *job, struct jail *jail)
{
    return jail_kill_tagged(jail, tag_of(job), job->facts.exited ? 0 : job->facts.pid);
}

void job_abandon(struct job *job, struct jail *jail)
{
    if (job->is_service)
        job->spared_until = monotonic_ns() + SPARED_NS;
    else if (!job->outlasts)
        job_kill(job, jail);
}

/* Returns when the next is due, or 0. */
static int64_t end_abandoned(struct jobs *jobs, struct jail *jail, int64_t now)
{
    int64_t next = 0;
    vec_each(job, &jobs->all) {
        if (job->spared_until && !jobs_agent(jobs))
            job->spared_until = 0;
        if (job->spared_until && job->spared_until <= now) {
            job->spared_until = 0;
            job_kill(job, jail);
        }
        next = earlier_deadline(next, job->spared_until);
    }
    return next;
}

void jobs_note_step(struct jobs *jobs, struct jail *jail, bool ends_turn)
{
    end_abandoned(jobs, jail, INT64_MAX);
    vec_each(job, &jobs->all)
        job->is_service |= ends_turn && job->facts.is_tools;
}

static int give_terminal(struct job *job, const struct jail *jail, struct command *command)
{
    TRY(job->relay.master = terminal_new(jail, &command->terminal));
    command->terminal++;
    return relay_start(&job->relay, job->pipes);
}

int jobs_start(struct jobs *jobs, struct jail *jail, struct command *command,
               struct job_facts facts, struct winsize size, struct job **ret, int *input,
               int *exec_error)
{
    scoped(job_close) struct job job;
    enum job_mode mode = facts.mode;
    facts.id = ++jobs->last_id;
    TRY(job_open(&job, facts));
    command->tag = tag_of(&job);
    job.relay.size = size;
    job.relay.keeps_input = facts.is_tools;
    if (facts.has_terminal)
        TRY(give_terminal(&job, jail, command));
    for (int i = 0; i < 3; i++)
        command->streams[i] = i ? job.writers[facts.merges_output ? 1 : i] : job.pipes[0];
    job.started_at = monotonic_ns();
    TRY(job.facts.pid = jail_spawn(jail, command, exec_error));
    *ret = NULL;
    if (*exec_error)
        return 0;
    TRY(job_set_input(&job, facts.input_open));
    if (mode == JOB_ATTACHED)
        *input = take_fd(&job.writers[0]);
    else
        close_writers(&job);
    vec_push(&jobs->all, job);
    *ret = vec_last(&jobs->all);
    job = (struct job){.pipes = {-1, -1, -1}, .writers = {-1, -1, -1}, .relay = RELAY_NONE};
    return 0;
}

struct job *jobs_find(const struct jobs *jobs, uint64_t id)
{
    vec_each(job, &jobs->all)
        if (job->facts.id == id)
            return job;
    return NULL;
}

struct job *jobs_find_pid(const struct jobs *jobs, pid_t pid)
{
    for (size_t i = jobs->all.count; i-- > 0;)
        if (jobs->all.at[i].facts.pid == pid)
            return &jobs->all.at[i];
    return NULL;
}

void job_drain(struct job *job, int stream)
{
    static char discard[65536];
    job->drained[stream] = read(job->pipes[stream], discard, sizeof discard) == 0;
}

void jobs_take_exits(struct jobs *jobs, struct jail *jail)
{
    vec_each(exit, &jail->exits) {
        struct job *job = jobs_find_pid(jobs, exit->pid);
        if (!job || job->facts.exited)
            continue;
        job->facts.exited = true;
        repl_lock_revoke(job->lock, false);
        relay_flush(&job->relay);
        job->ended_at = monotonic_ns();
        job->exit = *exit;
        job->facts.deadline = 0;
        job->facts.exit_code = job->facts.timed_out        ? 124
                               : WIFSIGNALED(exit->status) ? 128 + WTERMSIG(exit->status)
                                                           : WEXITSTATUS(exit->status);
    }
    jail->exits.count = 0;
}

static void forget_finished(struct jobs *jobs)
{
    size_t piped = 0;
    for (size_t i = jobs->all.count; i-- > 0;) {
        struct job *job = &jobs->all.at[i];
        if (job->facts.exited && job->facts.mode == JOB_PIPED && ++piped > FINISHED_KEPT)
            job_detach(job);
        if (job->facts.exited && job->drained[1] && job->drained[2] && !job->lock) {
            job_close(job);
            vec_remove(&jobs->all, i);
        }
    }
}

int64_t jobs_update(struct jobs *jobs, struct jail *jail)
{
    jobs_take_exits(jobs, jail);
    int64_t next = end_abandoned(jobs, jail, monotonic_ns());
    vec_each(job, &jobs->all) {
        if (job->facts.deadline && job->facts.deadline <= monotonic_ns()) {
            job->facts.timed_out = true;
            job->facts.deadline = 0;
            job_kill(job, jail);
        }
        if (job->facts.deadline && (!next || job->facts.deadline < next))
            next = job->facts.deadline;
    }
    jobs_take_exits(jobs, jail);
    forget_finished(jobs);
    return next;
}

const stream_list *jobs_streams(struct jobs *jobs)
{
    jobs->streams.count = 0;
    vec_each(job, &jobs->all)
        for (unsigned i = 0; i < 3 && !job->facts.pinned; i++)
            vec_push(&jobs->streams, (struct stream){job->facts.id * 3 + i, job->inodes[i],
                                                     job->pipes[i], i ? NULL : &job->relay.master});
    return &jobs->streams;
}

/* Input waits for any job that takes it. Output waits only for a piped one. */
static int saved_pipe_count(const struct job_facts *facts)
{
    return facts->mode == JOB_PIPED ? 3 : facts->input_open;
}

int jobs_save(const struct jobs *jobs, const struct processes *processes, saved_jobs *saved)
{
    vec_each(job, &jobs->all) {
        if (job->facts.pinned)
            continue;
        vec_push(saved, (struct saved_job){.facts = job->facts});
        struct saved_job *copy = vec_last(saved);
        if (processes->refused.count && !job->facts.exited &&
            !processes_find(processes, job->facts.pid)) {
            copy->facts.exited = true;
            copy->facts.exit_code = 128 + SIGKILL;
            copy->facts.deadline = 0;
        }
        if (copy->facts.deadline) {
            int64_t left = copy->facts.deadline - monotonic_ns();
            copy->facts.deadline = left > 0 ? left : 1;
        }
        for (int i = 0; i < saved_pipe_count(&job->facts); i++)
            TRY(pipe_save(job->pipes[i], &copy->pipes[i]));
    }
    return 0;
}

void codec_jobs(struct codec *codec, saved_jobs *saved)
{
    uint64_t last = 0;
    codec_vec(codec, saved);
    vec_each(job, saved) {
        struct job_facts *facts = &job->facts;
        codec_field(codec, facts->id);
        codec_field(codec, facts->pid);
        codec_field(codec, facts->mode);
        codec_field(codec, facts->exit_code);
        codec_field(codec, facts->deadline);
        codec_bool(codec, &facts->exited);
        codec_bool(codec, &facts->timed_out);
        codec_bool(codec, &facts->input_open);
        codec_bool(codec, &facts->has_terminal);
        codec_require(codec, facts->id > last && facts->id < TAG_PINNED &&
                                 facts->mode <= JOB_REPL &&
                                 (uint64_t)facts->deadline < INT64_MAX / 2);
        last = facts->id;
        for (int i = 0; i < 3; i++) {
            codec_field(codec, job->pipes[i].capacity);
            codec_buffer(codec, &job->pipes[i].content);
        }
    }
}

void saved_jobs_free(saved_jobs *saved)
{
    vec_each(job, saved)
        for (int i = 0; i < 3; i++)
            vec_free(&job->pipes[i].content);
    vec_free(saved);
}

static int restore_job(struct job *job, const struct saved_job *saved)
{
    struct job_facts facts = saved->facts;
    facts.input_open = job->facts.input_open;
    /* A client that is still attached stays so, with its own deadline. */
    if (job->writers[1] >= 0 && job->facts.mode == JOB_ATTACHED)
        facts.deadline = job->facts.deadline;
    else if (facts.deadline)
        facts.deadline += monotonic_ns();
    if (facts.mode == JOB_ATTACHED || job->facts.mode == JOB_ATTACHED)
        facts.mode = job->facts.mode;
    job->facts = facts;
    job->drained[1] = job->drained[2] = false;
    job->spared_until = 0;
    job->is_abandoned = false;
    repl_lock_revoke(job->lock, true);
    job->relay.keeps_input |= facts.mode == JOB_DETACHED;
    relay_stop(&job->relay);
    TRY(job_set_input(job, saved->facts.input_open));
    for (int i = 0; i < saved_pipe_count(&saved->facts); i++)
        TRY(pipe_restore(job->pipes[i], &saved->pipes[i]));
    return 0;
}

/* Both lists are in the order of their ids. */
int jobs_restore(struct jobs *jobs, const saved_jobs *saved)
{
    for (size_t i = 0, next = 0; next < saved->count || i < jobs->all.count;) {
        uint64_t id = next < saved->count ? saved->at[next].facts.id : UINT64_MAX;
        struct job *job = i < jobs->all.count ? &jobs->all.at[i] : NULL;
        if (job && job->facts.id < id && job->facts.pinned) {
            i++;
        } else if (job && job->facts.id < id) {
            job_close(job);
            vec_remove(&jobs->all, i);
        } else if (job && job->facts.id == id) {
            TRY(restore_job(&jobs->all.at[i++], &saved->at[next++]));
        } else {
            vec_insert(&jobs->all, i, (struct job){0});
            int result = job_open(&jobs->all.at[i], saved->at[next].facts);
            job_detach(&jobs->all.at[i]);
            TRY(result);
        }
    }
    return 0;
}

int jobs_resume(struct jobs *jobs)
{
    vec_each(job, &jobs->all) {
        if (job->relay.master < 0 || job->facts.pinned)
            continue;
        TRY(relay_start(&job->relay, job->pipes));
        if (job->facts.exited)
            relay_flush(&job->relay);
    }
    return 0;
}

struct jobs jobs_for_fork(struct jobs *parent)
{
    jobs_free(parent);
    vec_free(&parent->all);
    vec_free(&parent->streams);
    return (struct jobs){.last_id = parent->last_id};
}
