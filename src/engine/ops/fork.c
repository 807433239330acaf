/* A fork's keeper is a fork() of its parent's, so it has every checkpoint in memory already. What
 * it must not have is the parent's instance, jobs, sockets and unfinished work. */
#include "base/fault.h"
#include "base/io.h"
#include "engine/live/live.h"
#include "engine/live/restore.h"
#include "engine/ops/ops.h"

/* A sandbox that is forked again and again writes a volume's layer only when that has changed. */
static void take_over_layers(const struct history *history, struct checkpoint *checkpoint)
{
    struct file_state *own = &checkpoint->files;
    size_t last = history->loaded.count;
    while (last > 0 && !history->loaded.at[last - 1]->was_forked)
        last--;
    for (size_t i = 0; last && !checkpoint->was_forked && i < VOLUME_MAX; i++) {
        struct layer *layer = history->loaded.at[last - 1]->files.layers[i];
        if (layer && layer->tree == own->trees[i] && layer != own->layers[i]) {
            layer_release(&own->layers[i]);
            own->layers[i] = layer_hold(layer);
        }
    }
    checkpoint->was_forked = true;
}

int sandbox_prepare_fork(struct sandbox *sandbox, struct checkpoint *checkpoint)
{
    drain_finish(&sandbox->deferred.drain, &sandbox->history);
    saver_collect_if_overdue(sandbox);
    saver_hurry(sandbox);
    if (checkpoint) {
        take_over_layers(&sandbox->history, checkpoint);
        TRY(file_state_reach(&checkpoint->files, &sandbox->volumes));
    }
    if (checkpoint && checkpoint->image.processes.count) {
        TRY(template_ensure(sandbox->store, &checkpoint->template, &checkpoint->image));
        history_touch(&sandbox->history, checkpoint);
    }
    return saver_write(sandbox);
}

void sandbox_keep_inheritance(struct sandbox *sandbox)
{
    struct sandbox parent = *sandbox;
    deferred_forget(&parent.deferred);
    agent_forget(&parent.agent);
    *sandbox = SANDBOX_NONE(parent.location.siblings);
    sandbox->location.is_fork = true;
    sandbox->confinement = confinement_for_fork(&parent.confinement);
    sandbox->store = parent.store;
    sandbox->volumes = parent.volumes;
    sandbox->history = history_for_fork(&parent.history);
    sandbox->commits = commits_for_fork(&parent.commits);
    sandbox->jobs = jobs_for_fork(&parent.jobs);
    sandbox->saver = saver_for_fork(&parent.saver);
}

int sandbox_become_fork(struct sandbox *sandbox, const char *name)
{
    struct location parent = sandbox->location;
    auto_fd int parents_dir = parent.dir;
    instance_forget(sandbox->live);
    sandbox_keep_inheritance(sandbox);
    TRY(location_claim(&sandbox->location, name, parent.name));
    fault_point("amid-fork");
    return volumes_join(&sandbox->volumes, parents_dir, sandbox->location.dir);
}

int sandbox_start_at(struct sandbox *sandbox, struct checkpoint *checkpoint)
{
    sandbox->history.head = checkpoint;
    TRY(rebuild_instance(sandbox, checkpoint, &sandbox->live));
    TRY(sandbox_note_first_instance(sandbox, checkpoint));
    return checkpoint->place && !sandbox->confinement.is_unstored ? 0 : saver_write(sandbox);
}
