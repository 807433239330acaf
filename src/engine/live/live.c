#include "engine/live/live.h"

#include "engine/live/consumption.h"
#include "fs/hide/mask.h"
#include "fs/mount/refresh.h"

void sandbox_follow_home(struct sandbox *sandbox)
{
    if (mask_refresh(&sandbox->volumes) && sandbox->live)
        files_look_again(&sandbox->live->files, HOME_VOLUME);
}

static struct jail_spec prepare_jail(struct sandbox *sandbox)
{
    sandbox_follow_home(sandbox);
    struct jail_spec spec =
        confinement_spec(&sandbox->confinement, &sandbox->location, &sandbox->volumes);
    spec.last_pid = sandbox->history.last_pid;
    return spec;
}

int sandbox_start_instance(struct sandbox *sandbox, struct file_state *state, struct instance **ret)
{
    struct jail_spec spec = prepare_jail(sandbox);
    spec.number = ++sandbox->saver.recorder.instances;
    return instance_start(&sandbox->volumes, spec, sandbox->location.dir, state, ret);
}

int sandbox_restart_instance(struct sandbox *sandbox, struct instance *instance)
{
    return instance_restart(instance, prepare_jail(sandbox));
}

void sandbox_note_instance(struct sandbox *sandbox, const struct checkpoint *lower)
{
    sandbox->deferred.lacks_mount = false;
    recorder_note_instance(&sandbox->saver.recorder, sandbox->live, sandbox->history.head, lower);
    /* What is written from now on is of use only with the checkpoint below it. */
    if (lower && lower->number > sandbox->history.stored_number)
        saver_note(&sandbox->saver, SAVE_AT_ONCE);
}

int sandbox_note_first_instance(struct sandbox *sandbox, const struct checkpoint *lower)
{
    TRY(recorder_open(&sandbox->saver.recorder, sandbox->location.dir));
    sandbox_note_instance(sandbox, lower);
    return 0;
}

void sandbox_lose_processes(struct sandbox *sandbox)
{
    confinement_gather_refusals(&sandbox->confinement, sandbox->live);
    sandbox->confinement.gateway.jail = -1;
    drain_finish(&sandbox->deferred.drain, &sandbox->history);
    sandbox->past_cpu_time += consumption_of(&sandbox->live->jail, false).cpu_time;
    jail_stop(&sandbox->live->jail);
    processes_release(&sandbox->live->processes);
    jobs_free(&sandbox->jobs);
}

int sandbox_check_alive(const struct sandbox *sandbox)
{
    return sandbox->live->jail.init
               ? 0
               : fail(-ESRCH, "it has lost its processes; roll it back to go on");
}
