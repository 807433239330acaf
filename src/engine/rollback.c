#include <stdio.h>

#include "base/io.h"
#include "engine/pause.h"
#include "fs/measure.h"
#include "proc/restore.h"
#include "store/reserve.h"

/* Rebuilding this many pages of a process takes about as long as rewinding one file. */
enum { PAGES_PER_FILE = 16 };

static struct checkpoint *save_processes_for_undo(struct pause *pause, struct rollback *rollback)
{
    struct checkpoint *undo =
        checkpoint_new(SHORT_TEXT("before rollback to %s", rollback->target->id));
    undo->automatic = true;
    if (pause_save_processes(pause, undo) < 0) {
        rollback->warning =
            format_string("undo checkpoint %s has the files alone: %s", undo->id, error_text());
        checkpoint_drop_processes(undo);
    }
    return undo;
}

/* A large change is kept only once the instance is left behind. */
static int keep_for_undo(struct pause *pause, struct rollback *rollback, bool may_seal)
{
    uint64_t before = sandbox_size();
    struct checkpoint *undo = save_processes_for_undo(pause, rollback);
    int result = pause_save_files(pause, undo, may_seal);
    if (result < 0)
        return checkpoint_free(undo),
               fail_context(result, "keep the present for undo (--discard skips that)");
    undo->size = sandbox_growth(before);
    history_add(&pause->sandbox->history, undo);
    rollback->undo = undo;
    return 0;
}

/* How much rewinding a new instance is worth. */
static uint64_t rewind_allowance(const struct checkpoint *target)
{
    uint64_t pages = 0;
    vec_each(process, &target->image.processes)
        pages += process->status.resident_kilobytes / 4;
    return LARGE_CHANGE + pages / PAGES_PER_FILE;
}

static bool mount_is_cheap(const struct sandbox *sandbox, const struct checkpoint *target)
{
    uint64_t limit = 4 * rewind_allowance(target);
    return file_state_reach_cost(&target->files, &sandbox->family, limit) <= limit;
}

bool rollback_remounts(struct sandbox *sandbox, const struct checkpoint *target)
{
    return files_rewind_exceeds(&sandbox->live->files, &target->files, rewind_allowance(target)) &&
           mount_is_cheap(sandbox, target);
}

/* Gives -E2BIG, half-way, if `may_give_up` and a new mount would be quicker. */
static int rewind_files(struct sandbox *sandbox, const struct checkpoint *target, bool may_give_up)
{
    struct files *files = &sandbox->live->files;
    int result = files_rewind(files, &target->files, may_give_up ? rewind_allowance(target) : 0);
    if (result != -E2BIG || mount_is_cheap(sandbox, target))
        return result;
    TRY(files_rewind(files, &target->files, 0));
    return 1;
}

static int rewind_instance(struct pause *pause, struct rollback *rollback, bool may_give_up)
{
    struct instance *live = pause->sandbox->live;
    struct checkpoint *target = rollback->target;
    int ended = processes_cull(&live->processes, &target->image);
    TRY(ended);
    int replaced = rewind_files(pause->sandbox, target, may_give_up);
    TRY(replaced);
    if (replaced && !instance_is_whole(live))
        return fail(-ESTALE, "a mount point was moved");
    /* Whatever held a file that was made anew now holds a deleted one. */
    if (replaced)
        TRY(processes_cull(&live->processes, &target->image));
    if (ended || replaced)
        TRY(pause_survey_again(pause));
    rollback->rebuilt = target->image.processes.count - live->processes.all.count;
    return restore_processes(pause->sandbox, live, &pause->fds, target);
}

static int remount(struct sandbox *sandbox, struct rollback *rollback)
{
    TRY(replace_instance(sandbox, rollback->target));
    rollback->remounted = true;
    rollback->rebuilt = rollback->target->image.processes.count;
    return 0;
}

/* The instance stays after all, so what it holds for undo has to be copied. */
static int unseal(struct pause *pause)
{
    struct sandbox *sandbox = pause->sandbox;
    struct checkpoint *undo = sandbox->sealing.checkpoint;
    sandbox->sealing.checkpoint = NULL;
    int result = undo ? pause_save_files(pause, undo, false) : 0;
    if (result < 0)
        history_drop(&sandbox->history, undo);
    return result;
}

/* Processes that are half restored must never run. */
static int give_up(struct sandbox *sandbox, int result)
{
    auto_free char *why = copy_string(error_text());
    sandbox_lose_processes(sandbox);
    return fail(result, "%s. Its processes were ended; every checkpoint is intact", why);
}

static int by_rewind(struct pause *pause, struct rollback *rollback)
{
    struct sandbox *sandbox = pause->sandbox;
    int result = rewind_instance(pause, rollback, true);
    if (result < 0 && result != -E2BIG)
        fprintf(stderr, "%s: rebuilt, as a rewind failed: %s\n", sandbox->name, error_text());
    if (result < 0)
        result = remount(sandbox, rollback);
    return result < 0 ? give_up(sandbox, result) : 0;
}

static int by_remount(struct pause *pause, struct rollback *rollback)
{
    struct sandbox *sandbox = pause->sandbox;
    int result = remount(sandbox, rollback);
    if (result == 0)
        return 0;
    /* A full disk has no room for a new mount, and a rewind may free some. */
    auto_free char *why = copy_string(error_text());
    TRY(unseal(pause));
    if (rollback->rebuild || pause->failure < 0)
        return fail(result, "%s", why);
    result = rewind_instance(pause, rollback, false);
    return result < 0 ? give_up(sandbox, result) : 0;
}

int sandbox_rollback(struct sandbox *sandbox, struct rollback *rollback)
{
    struct checkpoint *target = rollback->target;
    reserve_release_if_full(sandbox->dir);
    scoped(pause_end) struct pause pause;
    pause_begin(&pause, sandbox);
    bool remounts = rollback->rebuild || pause.failure < 0 || rollback_remounts(sandbox, target);
    if (!rollback->discard)
        TRY(keep_for_undo(&pause, rollback, remounts));
    TRY(remounts ? by_remount(&pause, rollback) : by_rewind(&pause, rollback));
    sandbox->history.head = target;
    history_prune(&sandbox->history);
    return 0;
}
