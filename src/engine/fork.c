#include "base/io.h"
#include "engine/pause.h"

int sandbox_prepare_fork(struct sandbox *sandbox, struct checkpoint *checkpoint)
{
    TRY(file_state_reach(&checkpoint->files, &sandbox->family));
    if (checkpoint->image.processes.count)
        TRY(template_ensure(&checkpoint->template, &checkpoint->image));
    history_touch(&sandbox->history, checkpoint);
    return 0;
}

int sandbox_become_fork(struct sandbox *sandbox, struct checkpoint *checkpoint)
{
    auto_free char *stem = copy_string(sandbox->name);
    instance_forget(sandbox->live);
    if (sandbox->spare)
        instance_forget(sandbox->spare);
    sandbox->live = sandbox->spare = NULL;
    merge_abandon(&sandbox->merge);
    commits_forget(&sandbox->commits);
    jobs_free(&sandbox->jobs);
    close_fd(&sandbox->dir);
    TRY(sandbox_claim_name(sandbox, NULL, stem));
    TRY(family_join(&sandbox->family, sandbox->dir));
    sandbox->history.head = checkpoint;
    return rebuild_instance(sandbox, checkpoint, &sandbox->live);
}
