#include <stdio.h>

#include "base/io.h"
#include "engine/pause.h"
#include "proc/restore.h"

static int keep_for_undo(struct pause *pause, struct rollback *rollback)
{
    struct checkpoint *undo =
        checkpoint_new(SHORT_TEXT("before rollback to %s", rollback->target->id));
    undo->automatic = true;
    if (pause_save_processes(pause, undo) < 0) {
        rollback->warning =
            format_string("undo checkpoint %s has the files alone: %s", undo->id, error_text());
        checkpoint_drop_processes(undo);
    }
    int result = pause_save_files(pause, undo);
    if (result < 0)
        return checkpoint_free(undo), result;
    history_add(&pause->sandbox->history, undo);
    rollback->undo = undo;
    return 0;
}

static int rewind_instance(struct pause *pause, struct rollback *rollback)
{
    struct instance *live = pause->sandbox->live;
    struct checkpoint *target = rollback->target;
    int ended = processes_cull(&live->processes, &target->image);
    TRY(ended);
    int replaced = files_rewind(&live->files, &target->files);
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

static int replace_instance(struct sandbox *sandbox, struct rollback *rollback)
{
    struct instance *fresh = NULL;
    sandbox_tidy(sandbox);
    TRY(rebuild_instance(sandbox, rollback->target, &fresh));
    jail_stop(&sandbox->live->jail);
    sandbox->retired = sandbox->live;
    sandbox->live = fresh;
    rollback->remounted = true;
    rollback->rebuilt = rollback->target->image.processes.count;
    return 0;
}

/* Processes that are half restored must never run. */
static int give_up(struct sandbox *sandbox, int result)
{
    auto_free char *why = copy_string(error_text());
    sandbox_lose_processes(sandbox);
    return fail(result, "%s. Its processes were ended; every checkpoint is intact", why);
}

int sandbox_rollback(struct sandbox *sandbox, struct rollback *rollback)
{
    scoped(pause_end) struct pause pause;
    pause_begin(&pause, sandbox);
    if (!rollback->discard)
        TRY(keep_for_undo(&pause, rollback));
    bool rewinds = !rollback->rebuild && pause.failure == 0;
    int result = rewinds ? rewind_instance(&pause, rollback) : -1;
    if (rewinds && result < 0)
        fprintf(stderr, "%s: rebuilt, as a rewind failed: %s\n", sandbox->name, error_text());
    if (result < 0)
        result = replace_instance(sandbox, rollback);
    if (result < 0)
        return give_up(sandbox, result);
    sandbox->history.head = rollback->target;
    history_prune(&sandbox->history);
    return 0;
}
