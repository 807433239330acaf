#include "engine/live/restore.h"

#include "base/error.h"
#include "base/fault.h"
#include "engine/history/host_files.h"
#include "engine/live/consumption.h"
#include "engine/live/live.h"
#include "engine/live/prewarm.h"
#include "engine/policy/confinement.h"
#include "proc/fd/pty_keep.h"
#include "proc/ptrace/freeze.h"
#include "proc/restore.h"

static void copy_up_shared_mappings(struct files *files, const struct image *image)
{
    vec_each(process, &image->processes)
        for (size_t i = 0; process->layout && i < process->layout->areas.count; i++)
            if (process->layout->areas.at[i].shared)
                files_copy_up(files, process->layout->areas.at[i].path);
}

int restore_processes(struct sandbox *sandbox, struct instance *instance,
                      const struct fd_table *fds, struct checkpoint *checkpoint)
{
    if (processes_count(&instance->processes) < checkpoint->image.processes.count) {
        if (instance == sandbox->live)
            sandbox_follow_home(sandbox);
        TRY(host_files_check(&sandbox->volumes, checkpoint, instance->jail.root));
    }
    /* The jobs are about to close theirs, which would hang them up. */
    scoped(terminals_close) struct terminals terminals = {0};
    TRY(terminals_find_live(&instance->processes, fds, jobs_streams(&sandbox->jobs),
                            &checkpoint->image, &terminals));
    TRY(jobs_restore(&sandbox->jobs, &checkpoint->jobs));
    fault_point("amid-restore");
    struct host_locator copies;
    host_locator_start(&copies, checkpoint, instance->jail.root);
    instance->processes.locator = &copies.locator;
    instance->processes.commands = sandbox->jobs.last_id;
    image_number_captures(&checkpoint->image);
    int result = processes_restore(&instance->processes, fds, jobs_streams(&sandbox->jobs),
                                   &checkpoint->image, &checkpoint->template, &terminals);
    terminals_close(&terminals);
    instance->processes.locator = NULL;
    result = host_locator_finish(&copies, result);
    history_touch(&sandbox->history, checkpoint);
    /* Other exits are those of the abandoned future. */
    for (size_t i = instance->jail.exits.count; i-- > 0;) {
        const struct job *job = jobs_find_pid(&sandbox->jobs, instance->jail.exits.at[i].pid);
        if (!job || !job->facts.pinned)
            vec_remove(&instance->jail.exits, i);
    }
    return result < 0 ? result : jobs_resume(&sandbox->jobs);
}

int rebuild_instance(struct sandbox *sandbox, struct checkpoint *checkpoint, struct instance **ret)
{
    TRY(fault_error("new-instance"));
    struct instance *instance = prewarm_take(sandbox, checkpoint);
    if (!instance)
        TRY(sandbox_start_instance(sandbox, &checkpoint->files, &instance));
    copy_up_shared_mappings(&instance->files, &checkpoint->image);
    int result = confinement_enter(&sandbox->confinement, &sandbox->location, instance);
    if (result == 0)
        result = restore_processes(sandbox, instance, &(struct fd_table){0}, checkpoint);
    if (result < 0) {
        CLEAN_UP(instance_destroy(instance, sandbox->location.dir),
                 sandbox->live
                     ? confinement_enter(&sandbox->confinement, &sandbox->location, sandbox->live)
                     : 0);
        return result;
    }
    processes_thaw(&instance->processes);
    *ret = instance;
    return 0;
}

int replace_instance(struct sandbox *sandbox, struct checkpoint *checkpoint)
{
    struct instance *fresh = NULL;
    confinement_gather_refusals(&sandbox->confinement, sandbox->live);
    TRY(rebuild_instance(sandbox, checkpoint, &fresh));
    sandbox->past_cpu_time += consumption_of(&sandbox->live->jail, false).cpu_time;
    jail_kill(&sandbox->live->jail);
    sandbox->deferred.retired = sandbox->live;
    sandbox->live = fresh;
    sandbox_note_instance(sandbox, checkpoint);
    return 0;
}
