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
}

/* A crash would bring back the last user's refusals, if a manifest has been written with them. */
static int renew_manifest(struct sandbox *sandbox, struct pristine *pristine)
{
    if (pristine->manifest.count && !buffers_equal(&pristine->manifest, &sandbox->saver.manifest))
        TRY(saver_write(sandbox));
    vec_free(&pristine->manifest);
    vec_assign(&pristine->manifest, &sandbox->saver.manifest);
    return 0;
}

/* A proxy has a past of its own: the names that it was asked for, and their order. */
static void note_pristine(const struct sandbox *sandbox, const struct instance *instance,
                          struct pristine *pristine)
{
    pristine->files.count = 0;
    pristine->last_job = sandbox->jobs.last_id;
    pristine->refusals = sandbox->confinement.refusals.serial;
    if (sandbox->confinement.gateway.proxy >= 0 ||
        describe_files(&instance->files, &pristine->files) < 0)
        pristine->files.count = 0;
}

static int start_noted(struct sandbox *sandbox, struct checkpoint *checkpoint,
                       struct pristine *pristine)
{
    note_pristine(sandbox, sandbox->deferred.prewarmed, pristine);
    TRY(sandbox_start_at(sandbox, checkpoint));
    return renew_manifest(sandbox, pristine);
}

int sandbox_start_pristine(struct sandbox *sandbox, struct checkpoint *checkpoint,
                           struct pristine *pristine)
{
    TRY(sandbox_start_instance(sandbox, &checkpoint->files, &sandbox->deferred.prewarmed));
    return start_noted(sandbox, checkpoint, pristine);
}

/* The origin is described first, so that a change during the copy makes the description stale.
 * Without a front, what is hidden of home is a list of the names that it had then. */
int sandbox_create_pristine(struct sandbox *sandbox, const struct origin *origin,
                            struct pristine *pristine)
{
    const struct volume_set *volumes = &sandbox->volumes;
    int described = describe_origin(origin, sandbox->confinement.policy, &pristine->origin);
    TRY(sandbox_create(sandbox, origin));
    if (described == 0 && (volumes->bases[HOME_VOLUME].parts.front || volumes->view.image.count))
        note_pristine(sandbox, sandbox->live, pristine);
    return renew_manifest(sandbox, pristine);
}

static bool files_are_unmarked(struct watch *watch)
{
    watch_read(watch);
    return !watch->blind && !watch->root.is_marked;
}

bool sandbox_may_be_pristine(struct sandbox *sandbox, const struct pristine *pristine)
{
    return pristine->files.count && sandbox->live->jail.init && !sandbox->deferred.prewarmed &&
           files_are_unmarked(&sandbox->live->files.watch);
}

/* Sockets that wait in each other outlive their processes, with the files and locks that were sent
 * through them. The keeper is still on the sandbox's network. */
static int check_no_sockets(void)
{
    auto_vec buffer table = {0};
    TRY(read_file(AT_FDCWD, "/proc/self/net/unix", &table));
    return strcspn(table.at, "\n") + 1 < table.count ? fail(-EBUSY, "it has left sockets") : 0;
}

/* Some changes raise no event, such as those of an inode's flags. */
static int check_pristine(struct sandbox *sandbox, const struct pristine *pristine)
{
    auto_vec buffer now = {0};
    TRY(check_no_sockets());
    TRY(describe_files(&sandbox->live->files, &now));
    return files_are_unmarked(&sandbox->live->files.watch) && buffers_equal(&now, &pristine->files)
               ? 0
               : fail(-EBUSY, "its processes have left a mark");
}

static int move_into(struct sandbox *sandbox, struct location *to)
{
    const char *instance = sandbox->live->name;
    TRY(location_claim(to, NULL, "parked"));
    TRY(location_vacate(to));
    TRY(volumes_join(&sandbox->volumes, sandbox->location.dir, to->dir));
    return renameat(sandbox->location.dir, instance, to->dir, instance) < 0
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

int sandbox_park(struct sandbox *sandbox, const struct pristine *pristine)
{
    struct instance *instance = sandbox->live;
    saver_quiesce(sandbox);
    processes_release(&instance->processes);
    jobs_free(&sandbox->jobs);
    TRY(check_pristine(sandbox, pristine));
    TRY(change_directory(sandbox));
    files_pause(&instance->files);
    struct location location = sandbox->location;
    sandbox->jobs.last_id = pristine->last_job;
    sandbox->saver.refusals = sandbox->confinement.refusals.serial = pristine->refusals;
    sandbox_keep_inheritance(sandbox);
    sandbox->location = location;
    sandbox->deferred.prewarmed = instance;
    return 0;
}

int sandbox_fork_again(struct sandbox *sandbox, const char *stem, struct pristine *pristine)
{
    TRY(location_rename(&sandbox->location, NULL, stem));
    TRY(sandbox_restart_instance(sandbox, sandbox->deferred.prewarmed));
    return start_noted(sandbox, sandbox->history.head, pristine);
}

static int check_origin(const struct sandbox *sandbox, const struct origin *origin,
                        const struct pristine *pristine)
{
    auto_vec buffer now = {0};
    TRY(describe_origin(origin, sandbox->confinement.policy, &now));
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
    TRY(sandbox_restart_instance(sandbox, sandbox->deferred.prewarmed));
    sandbox->live = sandbox->deferred.prewarmed;
    sandbox->deferred.prewarmed = NULL;
    note_pristine(sandbox, sandbox->live, pristine);
    TRY(confinement_enter(&sandbox->confinement, &sandbox->location, sandbox->live));
    TRY(sandbox_note_first_instance(sandbox, NULL));
    return renew_manifest(sandbox, pristine);
}
