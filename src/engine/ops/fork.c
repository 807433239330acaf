#include "base/fault.h"
#include "base/io.h"
#include "engine/live/restore.h"

int sandbox_prepare_fork(struct sandbox *sandbox, struct checkpoint *checkpoint)
{
    sandbox_drain(sandbox, SIZE_MAX);
    saver_hurry(sandbox);
    if (checkpoint)
        TRY(file_state_reach(&checkpoint->files, &sandbox->volumes));
    if (checkpoint && checkpoint->image.processes.count) {
        TRY(template_ensure(sandbox->store, &checkpoint->template, &checkpoint->image));
        history_touch(&sandbox->history, checkpoint);
    }
    return saver_write(sandbox);
}

int sandbox_become_fork(struct sandbox *sandbox, const char *name)
{
    auto_free char *stem = copy_string(sandbox->name);
    auto_fd int parent = take_fd(&sandbox->dir);
    instance_forget(sandbox->live);
    if (sandbox->spare)
        instance_forget(sandbox->spare);
    sandbox->live = sandbox->spare = NULL;
    merge_abandon(&sandbox->merge);
    commits_forget(&sandbox->commits);
    agent_forget(&sandbox->agent);
    jobs_free(&sandbox->jobs);
    close_fd(&sandbox->record_fd);
    sandbox->is_fork = true;
    saver_become_fork(sandbox);
    gateway_close(&sandbox->gateway);
    json_array_clear(sandbox->refusals.rows);
    sandbox->disk = (struct disk_watch){0};
    TRY(sandbox_claim_name(sandbox, name, stem));
    fault_point("amid-fork");
    return volumes_join(&sandbox->volumes, parent, sandbox->dir);
}

int sandbox_start_at(struct sandbox *sandbox, struct checkpoint *checkpoint)
{
    sandbox->history.head = checkpoint;
    TRY(rebuild_instance(sandbox, checkpoint, &sandbox->live));
    TRY(sandbox_begin_record(sandbox, checkpoint));
    /* The manifest that a fork starts with is its parent's, ports and all. */
    bool published = sandbox->is_fork && json_object_del(sandbox->policy, "publish") == 0;
    return checkpoint->place && !published ? 0 : saver_write(sandbox);
}
