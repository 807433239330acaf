/* A rollback takes one of three ways:
 *
 *   by rewind     files and processes are put back in the live instance; a new one if that fails
 *   by remount    a new instance, where that is quicker; a rewind if none can be had
 *   under pins    a rewind or nothing, since pinned processes must live
 *
 * Processes that are half restored never run, and no file is touched before the files that are left
 * are in the journal. */
#include <stdio.h>

#include "base/fault.h"
#include "base/io.h"
#include "engine/live/live.h"
#include "engine/live/pause.h"
#include "engine/live/restore.h"
#include "engine/live/rewind_cost.h"
#include "engine/live/seal.h"
#include "engine/ops/ops.h"
#include "fs/mount/evict.h"
#include "proc/ptrace/freeze.h"
#include "proc/rebuild/prune.h"
#include "proc/reenter.h"
#include "proc/restore.h"
#include "store/reserve.h"

static int save_processes_for_undo(struct pause *pause, struct checkpoint *undo)
{
    int result;
    for (unsigned wait = 0;
         (result = pause_save_what_can_be(pause, undo, NULL, pause_may_retry(wait))) == -EAGAIN;) {
        pause_end(pause);
        pause_wait(&wait);
        pause_begin(pause, pause->sandbox);
    }
    return result;
}

static int save_files_for_undo(struct pause *pause, struct checkpoint *undo, bool may_seal)
{
    int result = pause_save_files(pause, undo, may_seal);
    return result < 0 ? result : saver_accept(pause->sandbox, undo);
}

static int evict_for_undo(struct pause *pause, struct checkpoint *undo,
                          const struct checkpoint *target)
{
    struct sandbox *sandbox = pause->sandbox;
    struct files *files = &sandbox->live->files;
    scoped(eviction_free) struct eviction eviction = {0};
    TRY(moving_begin(sandbox, undo, &eviction.blob_dir));
    files_evict(files, &target->files, &eviction);
    fault_point("evict-before-journal");
    int result = pause_save_files(pause, undo, false);
    if (result == 0) {
        eviction_attach(files->volumes, &eviction, &undo->files);
        result = saver_accept(sandbox, undo);
    }
    if (result < 0) {
        CLEAN_UP(eviction_put_back(files, &eviction), files_suspect_all(files),
                 moving_end(sandbox, NULL));
        return result;
    }
    pause->has_replaced_files = eviction.dirs.count;
    undo->unmeasured = eviction.dirs.count ? blob_dir_hold(eviction.blob_dir) : NULL;
    return 0;
}

/* A large change is moved and not copied if the instance is left behind, or where it is evicted. */
static int keep_for_undo(struct pause *pause, struct rollback *rollback, bool may_seal, bool evicts)
{
    uint64_t before = history_bytes_loaded(pause->sandbox->store);
    struct checkpoint *undo =
        checkpoint_new(SHORT_TEXT("before rollback to %s", rollback->target->id));
    undo->automatic = true;
    int result;
    do {
        checkpoint_drop_processes(undo);
        if ((result = save_processes_for_undo(pause, undo)) == 0)
            result = evicts ? evict_for_undo(pause, undo, rollback->target)
                            : save_files_for_undo(pause, undo, may_seal);
    } while (result == -ERESTART);
    if (result < 0) {
        seal_undo(pause->sandbox);
        checkpoint_free(undo);
        return fail_context(result, "keep the present for undo (--discard skips that)");
    }
    undo->size = history_growth_by(pause->sandbox->store, undo, before);
    history_add(&pause->sandbox->history, undo);
    rollback->undo = undo;
    return 0;
}

static void discard_large_dirs(struct pause *pause, const struct checkpoint *target)
{
    scoped(eviction_free) struct eviction eviction = {0};
    if (blob_dir_create(pause->sandbox->store, &eviction.blob_dir) == 0)
        files_evict(&pause->sandbox->live->files, &target->files, &eviction);
    pause->has_replaced_files = eviction.dirs.count;
}

/* Gives -E2BIG, half-way, if `may_give_up` and a new mount would be quicker. */
static int rewind_files(struct sandbox *sandbox, const struct checkpoint *target, bool may_give_up)
{
    struct files *files = &sandbox->live->files;
    int result = files_rewind(files, &target->files, may_give_up ? rewind_allowance(target) : 0);
    if (result != -E2BIG || remount_is_cheap(sandbox->live, target))
        return result;
    TRY(files_rewind(files, &target->files, 0));
    return 1;
}

static int rewind_awake(struct pause *pause, struct rollback *rollback, bool may_give_up)
{
    struct instance *live = pause->sandbox->live;
    struct checkpoint *target = rollback->target;
    rollback->has_touched_files = true;
    pause_set_leases_aside(pause);
    pause->is_overtaken = true;
    if (live->processes.refused.count) {
        TRY(processes_kill_refused(&live->processes));
        TRY(pause_survey_again(pause));
        TRY(pause_survey_pinned_again(pause));
    }
    int ended = processes_prune(&live->processes, &pause->fds, jobs_streams(&pause->sandbox->jobs),
                                &target->image);
    TRY(ended);
    int replaced =
        rewind_files(pause->sandbox, target, may_give_up && !must_keep_mount(live, target));
    TRY(replaced);
    replaced |= pause->has_replaced_files;
    if (replaced && !instance_is_whole(live))
        return fail(-ESTALE, "a mount point was moved");
    /* A rebuild needs pids that a sleeper could take, if it woke. */
    if (live->processes.asleep.count &&
        (replaced || processes_count(&live->processes) < target->image.processes.count)) {
        pause->has_replaced_files = replaced;
        return -ERESTART;
    }
    /* Whatever held a file that was made anew now holds a deleted one. */
    if (replaced)
        TRY(processes_prune(&live->processes, NULL, NULL, &target->image));
    if (ended || replaced)
        TRY(pause_survey_again(pause));
    processes_reenter(&pause->pinned, replaced ? &pause->pinned_fds : NULL, "/");
    rollback->rebuilt = target->image.processes.count - processes_count(&live->processes);
    return restore_processes(pause->sandbox, live, &pause->fds, target);
}

static int rewind_instance(struct pause *pause, struct rollback *rollback, bool may_give_up)
{
    int result = rewind_awake(pause, rollback, may_give_up), woken;
    CLEAN_UP(woken = pause_check_sleepers(pause));
    if (result < 0)
        CLEAN_UP(pause_stop_sleepers(pause));
    if (woken == 0 && result != -ERESTART)
        return result;
    return pause->failure.code ? error_raise(&pause->failure)
                               : rewind_awake(pause, rollback, may_give_up);
}

static int remount(struct pause *pause, struct rollback *rollback)
{
    TRY(replace_instance(pause->sandbox, rollback->target));
    pause->is_overtaken = true;
    rollback->remounted = true;
    rollback->rebuilt = rollback->target->image.processes.count;
    return 0;
}

/* The instance stays after all, so what it holds for undo has to be copied. */
static int unseal(struct pause *pause, struct rollback *rollback)
{
    struct sandbox *sandbox = pause->sandbox;
    struct checkpoint *undo = sandbox->deferred.seal.checkpoint;
    if (!undo)
        return 0;
    saver_withdraw(sandbox, undo);
    seal_undo(sandbox);
    int result = save_files_for_undo(pause, undo, false);
    if (result < 0) {
        history_drop(&sandbox->history, undo);
        rollback->undo = NULL;
        return result;
    }
    sandbox_note_target(sandbox, rollback->target);
    return 0;
}

/* Processes that are half restored must never run. */
static int give_up(struct sandbox *sandbox, int result)
{
    CLEAN_UP(sandbox_lose_processes(sandbox));
    return fail_advice(result, "Its processes were ended; every checkpoint is intact");
}

/* A full disk has no room for a new mount, and a rewind may free some. */
static int rewind_after_all(struct pause *pause, struct rollback *rollback)
{
    int result = rewind_instance(pause, rollback, false);
    return result < 0 ? give_up(pause->sandbox, result) : 0;
}

static int by_rewind(struct pause *pause, struct rollback *rollback)
{
    struct sandbox *sandbox = pause->sandbox;
    int result = rewind_instance(pause, rollback, true);
    bool was_only_slow = result == -E2BIG;
    if (result == 0)
        return 0;
    if (!was_only_slow)
        fprintf(stderr, "%s: rebuilt, as a rewind failed: %s\n", sandbox->location.name,
                error_text());
    pause->has_replaced_files = true; /* a rewind that stops half-way does not tell */
    if ((result = remount(pause, rollback)) == 0)
        return 0;
    return was_only_slow && pause_survey_again(pause) == 0 ? rewind_after_all(pause, rollback)
                                                           : give_up(sandbox, result);
}

static int by_remount(struct pause *pause, struct rollback *rollback)
{
    scoped(error_clear) struct error failure = {0};
    if (error_keep(&failure, remount(pause, rollback)) == 0)
        return 0;
    TRY(unseal(pause, rollback));
    return rollback->rebuild || pause->failure.code ? error_raise(&failure)
                                                    : rewind_after_all(pause, rollback);
}

static void end_unpinned(struct sandbox *sandbox)
{
    struct processes *processes = &sandbox->live->processes;
    vec_each(process, &processes->all)
        (*process)->seen = false;
    processes_kill_unseen(processes);
    processes_kill_refused(processes);
    jobs_restore(&sandbox->jobs, &(saved_jobs){0});
}

/* A new mount would end the pinned processes, so there is only the rewind. */
static int under_pins(struct pause *pause, struct rollback *rollback)
{
    struct sandbox *sandbox = pause->sandbox;
    struct processes *processes = &sandbox->live->processes;
    if (pause->failure.code) {
        pause_end(pause);
        jail_kill_unpinned(&sandbox->live->jail, jobs_agent(&sandbox->jobs));
        pause_begin(pause, sandbox);
    }
    if (pause->failure.code)
        return error_raise(&pause->failure);
    int result = agent_prune(&sandbox->agent, processes, rollback->target, rollback->ended);
    if (result > 0)
        result = pause_survey_pinned_again(pause);
    if (result == 0)
        result = rewind_instance(pause, rollback, false);
    if (result == 0)
        return 0;
    CLEAN_UP(pause_stop_sleepers(pause), end_unpinned(sandbox));
    return fail_advice(
        result,
        "All but its pinned processes were ended, and its files may be half way; roll back again");
}

static bool has_pinned(const struct pause *pause)
{
    vec_each(job, &pause->sandbox->jobs.all)
        if (job->facts.pinned && !job->facts.exited)
            return true;
    return pause->sandbox->live->processes.pinned.count;
}

static void list_ended(const process_list *processes, struct rollback *rollback)
{
    vec_each(process, processes)
        if (!process_is_zombie(*process) &&
            !image_find(&rollback->target->image, (*process)->status.pid))
            ended_add(rollback->ended, *process);
}

static int roll_back(struct sandbox *sandbox, struct rollback *rollback)
{
    struct checkpoint *target = rollback->target;
    reserve_release_if_full(sandbox->location.dir);
    scoped(pause_end) struct pause pause;
    drain_finish(&sandbox->deferred.drain, &sandbox->history);
    pause_begin_beside_sleepers(&pause, sandbox, rollback->rebuild ? NULL : target);
    if (sandbox->live->processes.asleep.count && rewind_is_large(sandbox->live, target))
        pause_stop_sleepers(&pause);
    bool pinned = has_pinned(&pause);
    if (pinned && rollback->rebuild)
        return fail(-EBUSY, "a rebuild would end its pinned processes");
    bool remounts = !pinned && (rollback->rebuild || pause.failure.code ||
                                remount_is_better(sandbox->live, target));
    bool evicts = !pinned && !remounts && must_keep_mount(sandbox->live, target) &&
                  !sandbox->live->processes.refused.count && rewind_is_large(sandbox->live, target);
    if (!rollback->discard)
        TRY(keep_for_undo(&pause, rollback, remounts, evicts));
    list_ended(&sandbox->live->processes.all, rollback);
    list_ended(&sandbox->live->processes.refused, rollback);
    if (rollback->fates)
        agent_list_fates(&sandbox->agent, &sandbox->live->processes, target, rollback->fates);
    sandbox_note_target(sandbox, target);
    if (evicts && rollback->discard)
        discard_large_dirs(&pause, target);
    else if (evicts)
        moving_end(sandbox, target);
    fault_point("before-rollback");
    return pinned     ? under_pins(&pause, rollback)
           : remounts ? by_remount(&pause, rollback)
                      : by_rewind(&pause, rollback);
}

/* A stand-in that has the checkpoint's files and nothing else. */
static int roll_files_back(struct sandbox *sandbox, struct rollback *rollback)
{
    struct checkpoint *whole = rollback->target;
    struct checkpoint files = {
        .number = whole->number, .agents = whole->agents, .files_only = true};
    memcpy(files.id, whole->id, sizeof files.id);
    file_state_assign(&files.files, &whole->files);
    rollback->target = &files;
    int result = roll_back(sandbox, rollback);
    rollback->target = whole;
    file_state_release(&files.files);
    return result;
}

int sandbox_rollback(struct sandbox *sandbox, struct rollback *rollback)
{
    const struct checkpoint *from = sandbox->history.head;
    json_auto_t *revived = json_array();
    json_auto_t *unsaved = json_array();
    struct fates fates = {rollback->ended = json_array(), revived, unsaved};
    rollback->fates = sandbox->agent.is_listening ? &fates : NULL;
    int result = (rollback->files_only ? roll_files_back : roll_back)(sandbox, rollback);
    rollback->fates = NULL;
    if (result == 0) {
        if (sandbox->agent.is_listening)
            agent_note_rollback(&sandbox->agent, from, rollback->target, &fates);
        sandbox->agent.stopped_at = 0;
        sandbox->history.head = rollback->target;
        history_prune(&sandbox->history);
    }
    if (result == 0 || !rollback->has_touched_files)
        sandbox_note_target(sandbox, NULL);
    saver_note(&sandbox->saver, SAVE_SOON);
    if (rollback->undo)
        drain_expect(&sandbox->deferred.drain, sandbox->store, rollback->undo);
    return result;
}
