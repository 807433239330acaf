#include "engine/ops/recycle.h"

#include <stdio.h>

#include "base/fields.h"
#include "base/io.h"
#include "engine/live/live.h"
#include "engine/ops/ops.h"
#include "fs/mount/refresh.h"
#include "jail/mounts.h"
#include "jail/reuse.h"
#include "proc/state/sysv.h"
#include "store/hash.h"

/* A new instance has more in its upper directories only if it has many hard links. */
enum { DESCRIPTION_MAX = 16 << 10 };

void pristine_free(struct pristine *pristine)
{
    vec_free(&pristine->instance);
    vec_free(&pristine->host);
    close_fd(&pristine->queues);
}

/* Some changes raise no event, such as those of an inode's flags. */
static int describe_tree(void *context, int dir, const struct dirent64 *entry)
{
    buffer *description = context;
    if (description->count > DESCRIPTION_MAX)
        return fail(-E2BIG, "it has too many files of its own");
    TRY(describe_entry(dir, entry->d_name, description));
    auto_fd int below = may_be_dir(entry) ? open_dir(dir, entry->d_name) : -ENOTDIR;
    return below == -ENOTDIR ? 0 : below < 0 ? below : each_name(below, describe_tree, context);
}

static int describe(const struct instance *instance, buffer *description)
{
    auto_fd int uppers = open_dir(instance->files.uppers, ".");
    TRY(uppers);
    TRY(each_name(uppers, describe_tree, description));
    return jail_describe(&instance->jail, description);
}

/* 0 if there is none. A new file can have the inode number of the last. */
static uint64_t identify(const char *path)
{
    struct statx status;
    if (statx(AT_FDCWD, path, 0, STATX_INO | STATX_BTIME, &status) < 0)
        return 0;
    uint64_t facts[] = {status.stx_dev_major, status.stx_dev_minor, status.stx_ino,
                        (uint64_t)status.stx_btime.tv_sec, status.stx_btime.tv_nsec};
    return checksum(facts, sizeof facts, 0) | 1;
}

/* A mount stays with the file that its path led to, and a path that led nowhere got none. Those
 * that are covered come first. */
static void identify_host_files(const struct volume_set *volumes, identity_list *identities)
{
    const string_list *lists[] = {&volumes->covered, &volumes->view.read_only, &volumes->shared,
                                  &volumes->stand_ins};
    for (size_t i = 0; i < COUNT(lists); i++)
        vec_each(path, lists[i])
            vec_push(identities, identify(*path));
}

/* What is gone needs no cover. */
static bool host_is_the_same(const struct volume_set *volumes, const identity_list *before)
{
    auto_vec identity_list now = {0};
    identify_host_files(volumes, &now);
    bool is_same = now.count == before->count;
    for (size_t i = 0; is_same && i < now.count; i++)
        is_same = now.at[i] == before->at[i] || (i < volumes->covered.count && !now.at[i]);
    return is_same;
}

/* A proxy, a kept directory and a cgroup have a past that no description shows. So have the
 * sysctls, where root inside can write them. */
static bool policy_allows_recycling(const struct confinement *confinement)
{
    static const char *const limits[] = {"memory", "cpus", "pids", "disk"};
    for (size_t i = 0; i < COUNT(limits); i++)
        if (field_number(confinement->policy, limits[i]) > 0)
            return false;
    return confinement->gateway.proxy < 0 && !field_flag(confinement->policy, "kept") &&
           (host.uid == 0 || !host.root_inside);
}

int sandbox_note_pristine(struct sandbox *sandbox, struct checkpoint *checkpoint,
                          struct pristine *pristine)
{
    if (!policy_allows_recycling(&sandbox->confinement))
        return 0;
    identify_host_files(&sandbox->volumes, &pristine->host);
    TRY(sandbox_start_instance(sandbox, &checkpoint->files, &sandbox->deferred.prewarmed));
    pristine->last_job = sandbox->jobs.last_id;
    pristine->refusals = sandbox->confinement.refusals.serial;
    if (describe(sandbox->deferred.prewarmed, &pristine->instance) < 0)
        pristine_free(pristine);
    return 0;
}

static bool files_are_unmarked(struct watch *watch)
{
    watch_read(watch);
    return !watch->blind && !watch->root.is_marked;
}

bool sandbox_may_be_pristine(struct sandbox *sandbox, const struct pristine *pristine)
{
    struct instance *live = sandbox->live;
    return pristine->instance.count && live->jail.init && !sandbox->deferred.prewarmed &&
           sandbox->confinement.refusals.serial == pristine->refusals &&
           !usage_has(live->processes.usage.reports, REPORT_SYSV) &&
           files_are_unmarked(&live->files.watch);
}

/* A program can avoid the report of mq_open. System V objects are removed by every restore. */
static int check_no_queues(const struct jail *jail, struct pristine *pristine)
{
    auto_strings string_list names = {0};
    if (pristine->queues < 0 && ipc_enter(jail) == 0)
        pristine->queues = mount_make("mqueue", NULL, NULL, 0);
    auto_fd int dir = open_dir(pristine->queues, ".");
    TRY(dir);
    TRY(list_dir(dir, &names));
    return names.count ? fail(-EBUSY, "it has message queues") : 0;
}

static int check_pristine(struct sandbox *sandbox, struct pristine *pristine)
{
    auto_vec buffer now = {0};
    TRY(describe(sandbox->live, &now));
    if (!sandbox_may_be_pristine(sandbox, pristine) || !buffers_equal(&now, &pristine->instance))
        return fail(-EBUSY, "its processes have left a mark");
    return check_no_queues(&sandbox->live->jail, pristine);
}

int sandbox_park(struct sandbox *sandbox, struct pristine *pristine)
{
    TRY(location_vacate(&sandbox->location));
    TRY(jail_empty(&sandbox->live->jail));
    processes_release(&sandbox->live->processes);
    jobs_free(&sandbox->jobs);
    gateway_close(&sandbox->confinement.gateway);
    return check_pristine(sandbox, pristine);
}

static int move_into(struct sandbox *sandbox, struct location *to, const char *stem)
{
    const char *instance = sandbox->live->name;
    TRY(location_claim(to, NULL, stem));
    TRY(volumes_join(&sandbox->volumes, sandbox->location.dir, to->dir));
    return renameat(sandbox->location.dir, instance, to->dir, instance) < 0
               ? fail_errno("move its files")
               : 0;
}

/* A client of the removed sandbox may still have a handle on the old directory. */
static int change_directory(struct sandbox *sandbox, const char *stem)
{
    struct location other = LOCATION_NONE(sandbox->location.siblings);
    other.is_fork = true;
    int result = move_into(sandbox, &other, stem);
    struct location unused = result < 0 ? other : sandbox->location;
    if (result == 0)
        sandbox->location = other;
    if (unused.dir >= 0)
        CLEAN_UP(remove_tree(unused.siblings, unused.name));
    close_fd(&unused.dir);
    return result;
}

/* A new mount would show what the host has changed since this one looked. */
static int look_again(struct sandbox *sandbox, const struct pristine *pristine)
{
    struct instance *live = sandbox->live;
    if (!host_is_the_same(&sandbox->volumes, &pristine->host))
        return fail(-ESTALE, "the host has replaced what it shows or hides");
    sandbox_follow_home(sandbox);
    live->files.refresh_at = 0;
    files_refresh(&live->files);
    for (size_t i = 0; i < sandbox->volumes.mounted; i++)
        files_look_again(&live->files, i);
    if (volumes_share_system(&sandbox->volumes))
        TRY(jail_look_again(&live->jail));
    return instance_is_whole(live) ? 0 : fail(-ESTALE, "a mount point was moved");
}

int sandbox_unpark(struct sandbox *sandbox, const struct pristine *pristine, const char *stem)
{
    struct instance *instance = sandbox->live;
    saver_quiesce(sandbox);
    TRY(look_again(sandbox, pristine));
    TRY(change_directory(sandbox, stem));
    TRY(jail_renew(&instance->jail, sandbox->location.name, instance->last_pid));
    TRY(processes_start(&instance->processes, &instance->jail, sandbox->store));
    struct location location = sandbox->location;
    sandbox_keep_inheritance(sandbox);
    sandbox->location = location;
    sandbox->jobs.last_id = pristine->last_job;
    sandbox->deferred.prewarmed = instance;
    return 0;
}
