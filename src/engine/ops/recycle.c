#include "engine/ops/recycle.h"

#include <stdio.h>

#include "base/io.h"
#include "engine/live/live.h"
#include "engine/ops/describe.h"
#include "engine/ops/ops.h"
#include "fs/hide/front_update.h"

void pristine_free(struct pristine *pristine)
{
    vec_free(&pristine->files);
    vec_free(&pristine->origin);
    vec_free(&pristine->manifest);
    pristine->is_noted = false;
}

static void note_files(const struct instance *instance, struct pristine *pristine)
{
    pristine->files.count = 0;
    if (describe_files(&instance->files, &pristine->files) < 0)
        pristine->files.count = 0;
}

/* Once it has started. A crash would bring back the last user's refusals, if a manifest has been
 * written with them. A proxy has a past of its own: the names that it was asked for. */
static int note_keeper(struct sandbox *sandbox, struct pristine *pristine)
{
    if (pristine->is_noted && !buffers_equal(&pristine->manifest, &sandbox->saver.manifest))
        TRY(saver_write(sandbox));
    vec_free(&pristine->manifest);
    vec_assign(&pristine->manifest, &sandbox->saver.manifest);
    pristine->last_job = sandbox->jobs.last_id;
    pristine->refusals = sandbox->confinement.refusals.serial;
    pristine->is_noted = sandbox->confinement.gateway.proxy < 0;
    return 0;
}

/* It is the prewarmed one, in which a parked sandbox keeps its overlays. */
static int prepare_instance(struct sandbox *sandbox, struct file_state *state,
                            struct pristine *pristine)
{
    struct instance **instance = &sandbox->deferred.prewarmed;
    TRY(*instance ? sandbox_restart_instance(sandbox, *instance)
                  : sandbox_start_instance(sandbox, state, instance));
    note_files(*instance, pristine);
    return 0;
}

int sandbox_start_pristine(struct sandbox *sandbox, struct checkpoint *checkpoint,
                           struct pristine *pristine)
{
    TRY(prepare_instance(sandbox, &checkpoint->files, pristine));
    TRY(sandbox_start_at(sandbox, checkpoint));
    return note_keeper(sandbox, pristine);
}

/* The origin is described first, so that a change during the copy makes the description stale.
 * Without a front, what is hidden of home is a list of the names that it had then. */
int sandbox_create_pristine(struct sandbox *sandbox, const struct origin *origin,
                            struct pristine *pristine)
{
    const struct volume_set *volumes = &sandbox->volumes;
    int described = describe_origin(origin, sandbox->confinement.policy, &pristine->origin);
    TRY(sandbox_create(sandbox, origin));
    if (described < 0 || !(volumes->bases[HOME_VOLUME].parts.front || volumes->view.image.count))
        return 0;
    describe_volumes(volumes, &pristine->origin);
    note_files(sandbox->live, pristine);
    return note_keeper(sandbox, pristine);
}

int sandbox_remove_to_park(struct sandbox *sandbox)
{
    auto_vec buffer children = {0};
    struct instance *live = sandbox->live;
    bool is_idle = live->jail.init && read_whole(live->processes.init_children, &children) == 0 &&
                   !children.count;
    return is_idle ? location_vacate(&sandbox->location) : sandbox_remove(sandbox);
}

/* Sockets that wait in each other outlive their processes, with the files and locks that were sent
 * through them. The keeper is still on the sandbox's network. */
static bool has_left_sockets(void)
{
    auto_vec buffer table = {0};
    return read_file(AT_FDCWD, "/proc/self/net/unix", &table) < 0 ||
           strcspn(table.at, "\n") + 1 < table.count;
}

/* A capture clears the marks, and some changes raise no event, such as that of an access time. */
static bool files_are_pristine(struct files *files, const struct pristine *pristine)
{
    auto_vec buffer now = {0};
    if (!pristine->files.count ||
        memcmp(files->now.trees, files->lower.trees, sizeof files->now.trees) != 0 ||
        has_left_sockets())
        return false;
    watch_read(&files->watch);
    return !files->watch.blind && !files->watch.root.is_marked &&
           describe_files(files, &now) == 0 && buffers_equal(&now, &pristine->files);
}

static void keep_pristine_files(struct sandbox *sandbox, const struct pristine *pristine)
{
    struct instance *live = sandbox->live;
    deferred_end(&sandbox->deferred, sandbox->location.dir);
    processes_release(&live->processes);
    if (files_are_pristine(&live->files, pristine))
        return files_pause(&live->files);
    instance_destroy(live, sandbox->location.dir);
    sandbox->live = NULL;
}

static int move_into(struct sandbox *sandbox, struct location *to)
{
    const char *instance = sandbox->live ? sandbox->live->name : NULL;
    TRY(location_claim(to, NULL, "parked"));
    TRY(location_vacate(to));
    TRY(volumes_join(&sandbox->volumes, sandbox->location.dir, to->dir));
    return instance && renameat(sandbox->location.dir, instance, to->dir, instance) < 0
               ? fail_errno("move its files")
               : 0;
}

/* The old one has what its user kept there, and a client may still have a handle on it. */
static int change_directory(struct sandbox *sandbox)
{
    struct location other = LOCATION_NONE(sandbox->location.siblings);
    other.is_fork = sandbox->location.is_fork;
    int moved = move_into(sandbox, &other);
    struct location unused = moved < 0 ? other : sandbox->location;
    if (moved == 0)
        sandbox->location = other;
    int removed = unused.dir < 0 ? 0 : remove_tree(unused.siblings, unused.name);
    close_fd(&unused.dir);
    return moved < 0 ? moved : removed;
}

int sandbox_park(struct sandbox *sandbox, struct pristine *pristine)
{
    jail_stop(&sandbox->live->jail);
    saver_quiesce(sandbox);
    jobs_free(&sandbox->jobs);
    keep_pristine_files(sandbox, pristine);
    TRY(change_directory(sandbox));
    struct location location = sandbox->location;
    struct instance *instance = sandbox->live;
    sandbox->jobs.last_id = pristine->last_job;
    sandbox->saver.refusals = sandbox->confinement.refusals.serial = pristine->refusals;
    sandbox_keep_inheritance(sandbox);
    sandbox->location = location;
    sandbox->deferred.prewarmed = instance;
    if (blob_dir_sweep_due(sandbox->store))
        blob_dir_sweep(sandbox->volumes.dir);
    /* Forks are taken many at a time, when no processor would be left to do this meanwhile. */
    return location.is_fork ? 0 : prepare_instance(sandbox, &sandbox->commits.base, pristine);
}

int sandbox_fork_again(struct sandbox *sandbox, const char *name, const char *stem,
                       struct pristine *pristine)
{
    TRY(location_rename(&sandbox->location, name, stem));
    return sandbox_start_pristine(sandbox, sandbox->history.head, pristine);
}

static int check_origin(const struct sandbox *sandbox, const struct origin *origin,
                        const struct pristine *pristine)
{
    auto_vec buffer now = {0};
    TRY(describe_origin(origin, sandbox->confinement.policy, &now));
    describe_volumes(&sandbox->volumes, &now);
    return buffers_equal(&now, &pristine->origin) &&
                   !front_is_stale(&sandbox->volumes.bases[HOME_VOLUME])
               ? 0
               : fail(-ESTALE, "the host has changed");
}

int sandbox_create_again(struct sandbox *sandbox, const char *name, const struct origin *origin,
                         struct pristine *pristine)
{
    TRY(check_origin(sandbox, origin, pristine));
    TRY(location_rename(&sandbox->location, name, basename(origin->workspace)));
    TRY(jail_rename(&sandbox->deferred.prewarmed->jail, sandbox->location.name));
    sandbox->live = sandbox->deferred.prewarmed;
    sandbox->deferred.prewarmed = NULL;
    TRY(confinement_enter(&sandbox->confinement, &sandbox->location, sandbox->live));
    TRY(sandbox_note_first_instance(sandbox, NULL));
    return note_keeper(sandbox, pristine);
}
