#include "engine/live/pause.h"

#include "base/fields.h"
#include "base/host.h"
#include "base/io.h"
#include "base/text.h"
#include "engine/history/host_files.h"
#include "engine/live/seal.h"
#include "fs/track/measure.h"
#include "proc/capture.h"
#include "proc/ptrace/freeze.h"
#include "proc/reenter.h"
#include "proc/refuse.h"
#include "proc/survey.h"

static void suspect(void *files, const char *path)
{
    files_suspect(files, path);
}

/* A mapping of a lower file does not see later writes, which go to a copy. */
static bool copy_up(void *files, const char *path)
{
    return files_copy_up(files, path);
}

/* A job whose process is gone must not be saved as running. */
static int catch_up_on_exits(struct sandbox *sandbox)
{
    struct instance *live = sandbox->live;
    vec_each(job, &sandbox->jobs.all) {
        if (!job->facts.exited && !job->facts.pinned &&
            !processes_find(&live->processes, job->facts.pid)) {
            TRY(jail_sync(&live->jail));
            jobs_take_exits(&sandbox->jobs, &live->jail);
        }
    }
    return 0;
}

int pause_survey_again(struct pause *pause)
{
    struct sandbox *sandbox = pause->sandbox;
    fd_table_free(&pause->fds);
    return processes_survey(&sandbox->live->processes, jobs_streams(&sandbox->jobs), &pause->fds);
}

int pause_survey_pinned_again(struct pause *pause)
{
    fd_table_free(&pause->pinned_fds);
    struct instance *live = pause->sandbox->live;
    pause->pinned = live->processes;
    pause->pinned.all = live->processes.pinned;
    TRY(processes_survey(&pause->pinned, &(stream_list){0}, &pause->pinned_fds));
    survey_writable_files(&pause->pinned, &pause->pinned_fds, suspect, &live->files);
    return 0;
}

static int survey_what_can_be(struct pause *pause)
{
    struct instance *live = pause->sandbox->live;
    int result;
    process_take_failed_pid();
    while ((result = pause_survey_again(pause)) < 0 && result != -EMFILE &&
           processes_refuse_failed(&live->processes, result))
        ;
    /* Nobody knows what those have open. */
    if (live->processes.refused.count)
        files_suspect_all(&live->files);
    return result;
}

static int freeze_and_survey(struct pause *pause)
{
    struct instance *live = pause->sandbox->live;
    if (!live->jail.init)
        return fail(-ESRCH, "it has lost its processes");
    live->processes.agent = jobs_agent(&pause->sandbox->jobs);
    scoped(index_free) struct index holders = {0};
    vec_each(holder, &pause->sandbox->deferred.drain.holders)
        index_put(&holders, (uint64_t)holder->task.host, true);
    TRY(processes_freeze_except(&live->processes, &holders));
    TRY(catch_up_on_exits(pause->sandbox));
    /* A connection that waits for the keeper could not be saved. */
    if (live->processes.all.count)
        gateway_serve(&pause->sandbox->confinement.gateway);
    TRY(survey_what_can_be(pause));
    survey_writable_files(&live->processes, &pause->fds, suspect, &live->files);
    inotify_hold_quiet(&pause->fds, &pause->watchers);
    if (pause_survey_pinned_again(pause) < 0) {
        files_suspect_all(&live->files);
        pause->pinned.all.count = 0;
    }
    return 0;
}

/* The handles on very many processes must not leave the keeper none to work with. */
static void free_handles_if_short(struct sandbox *sandbox)
{
    enum { SPARE = 64 };
    if (sandbox->deferred.drain.holders.count || fcntl(host.open_files - SPARE, F_GETFD) < 0)
        return;
    processes_thaw(&sandbox->live->processes);
    processes_forget(&sandbox->live->processes);
}

void pause_begin(struct pause *pause, struct sandbox *sandbox)
{
    drain_finish(&sandbox->deferred.drain, &sandbox->history);
    pause_begin_beside_drain(pause, sandbox);
}

void pause_begin_beside_drain(struct pause *pause, struct sandbox *sandbox)
{
    *pause = (struct pause){.sandbox = sandbox};
    if (error_keep(&pause->failure, freeze_and_survey(pause)) < 0) {
        free_handles_if_short(sandbox);
        files_suspect_all(&sandbox->live->files);
    }
}

void pause_set_leases_aside(struct pause *pause)
{
    if (pause->failure.code || pause->has_leases_aside)
        return;
    pause->has_leases_aside = true;
    leases_set_aside(&pause->sandbox->live->processes, &pause->fds);
    leases_set_aside(&pause->pinned, &pause->pinned_fds);
}

void pause_end(struct pause *pause)
{
    if (pause->has_leases_aside && !pause->is_overtaken)
        leases_take_again(&pause->sandbox->live->processes, &pause->fds);
    if (pause->has_leases_aside)
        leases_take_again(&pause->pinned, &pause->pinned_fds);
    inotify_discard_ours(&pause->watchers);
    fd_table_free(&pause->pinned_fds);
    processes_thaw(&pause->sandbox->live->processes);
    fd_table_free(&pause->fds);
    error_clear(&pause->failure);
    free_handles_if_short(pause->sandbox);
}

bool pause_may_retry(unsigned wait)
{
    return wait < 100000;
}

void pause_wait(unsigned *wait)
{
    *wait = *wait ? *wait + *wait / 8 : 50;
    usleep(*wait);
}

/* A cgroup does not count what rebuilt processes share with their template, which must not add up.
 */
static int check_memory(const struct sandbox *sandbox)
{
    uint64_t limit = (uint64_t)field_number(sandbox->confinement.policy, "memory");
    vec_each(process, &sandbox->live->processes.all)
        if (limit && (*process)->status.resident_kilobytes << 10 > limit)
            return fail_in_process(
                *process, fail(-EDQUOT, "it holds more than the sandbox's limit on memory"));
    return 0;
}

/* The keeper gets a copy of each process's memory, also of what they share with each other. */
static int check_size(const struct processes *processes)
{
    enum { TASKS_MAX = 8192 };
    uint64_t bytes = 0, tasks = 0;
    const struct process *largest = NULL;
    vec_each(process, &processes->all) {
        if (!largest || (*process)->status.resident_kilobytes > largest->status.resident_kilobytes)
            largest = *process;
        bytes += (*process)->status.resident_kilobytes << 10;
        tasks += (*process)->tasks.count;
    }
    if (tasks > TASKS_MAX)
        return fail(-ENOTSUP, "it has more than %d processes and threads", TASKS_MAX);
    if (largest && bytes > host.memory / 2)
        return fail_in_process(
            largest,
            fail(-ENOTSUP, "all processes hold %s, which is more than half the machine's memory",
                 SIZE_TEXT(bytes)));
    return 0;
}

static int capture_processes(struct pause *pause, struct checkpoint *checkpoint,
                             holder_list *holders)
{
    struct sandbox *sandbox = pause->sandbox;
    process_take_failed_pid();
    TRY(check_memory(sandbox));
    TRY(check_size(&sandbox->live->processes));
    processes_remap_shared(&sandbox->live->processes, &pause->fds, copy_up, &sandbox->live->files);
    fd_table_copy(&checkpoint->image.fds, &pause->fds);
    TRY(processes_capture(&sandbox->live->processes, jobs_streams(&sandbox->jobs),
                          sandbox->history.head ? &sandbox->history.head->image : NULL,
                          &checkpoint->image, holders));
    pid_t last = image_last_pid(&checkpoint->image);
    sandbox->history.last_pid = last > sandbox->history.last_pid ? last : sandbox->history.last_pid;
    checkpoint->instance = sandbox->live->serial;
    return jobs_save(&sandbox->jobs, &sandbox->live->processes, &checkpoint->jobs);
}

static int try_processes(struct pause *pause, struct checkpoint *checkpoint, holder_list *holders)
{
    int result = pause->failure.code ? error_raise(&pause->failure)
                                     : capture_processes(pause, checkpoint, holders);
    if (result < 0 && holders)
        holders_release(holders);
    if (result < 0)
        checkpoint_drop_processes(checkpoint);
    return result;
}

int pause_save_processes(struct pause *pause, struct checkpoint *checkpoint, holder_list *holders)
{
    TRY(processes_check_none_refused(&pause->sandbox->live->processes));
    return try_processes(pause, checkpoint, holders);
}

int pause_save_what_can_be(struct pause *pause, struct checkpoint *checkpoint, holder_list *holders,
                           bool may_wait)
{
    struct processes *processes = &pause->sandbox->live->processes;
    int result;
    while ((result = try_processes(pause, checkpoint, holders)) < 0) {
        if (result == -EAGAIN && may_wait)
            return result;
        if (pause->failure.code || !processes_refuse_failed(processes, result))
            break;
        error_keep(&pause->failure, pause_survey_again(pause));
    }
    checkpoint->left_out =
        result < 0 ? copy_string(error_text()) : processes_describe_refused(processes);
    checkpoint->files_only = checkpoint->left_out && !checkpoint->image.processes.count;
    return 0;
}

int pause_save_files(struct pause *pause, struct checkpoint *checkpoint, bool may_seal)
{
    struct sandbox *sandbox = pause->sandbox;
    struct instance *live = sandbox->live;
    pause_set_leases_aside(pause);
    /* A process that was refused may not be frozen, and could write to the layer. */
    if (may_seal && !pause->failure.code && !live->processes.refused.count &&
        files_worth_sealing(&live->files))
        TRY(seal_begin(sandbox, checkpoint));
    else
        TRY(files_capture(&live->files, &checkpoint->files));
    const struct checkpoint *head = sandbox->history.head;
    return checkpoint->host_files
               ? 0
               : host_files_keep(&sandbox->volumes, live->jail.root, head, checkpoint);
}
