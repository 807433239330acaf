#include "engine/live/instance.h"

#include "base/io.h"
#include "fs/mount/overlay.h"
#include "fs/mount/refresh.h"
#include "jail/mount_point.h"

static int start_jail(struct instance *instance, const struct volume_set *volumes,
                      struct jail_spec spec)
{
    spec.count = volumes->mounted;

    instance->last_pid = spec.last_pid;
    for (size_t i = 0; i < volumes->mounted; i++)
        spec.volumes[i] =
            (struct jail_volume){volumes->bases[i].path, volumes->bases[i].is_snapshot};
    pages_inherit(volumes->store, false);
    int result = jail_start(&instance->jail, &spec);
    pages_inherit(volumes->store, true);
    return result;
}

static int enter_jail(struct instance *instance)
{
    const struct volume_set *volumes = instance->files.volumes;
    TRY(jail_enter(&instance->jail, instance->files.mounts, volumes->mounted));
    TRY(files_start(&instance->files));
    return processes_start(&instance->processes, &instance->jail, volumes->store);
}

static int start(struct instance *instance, const struct volume_set *volumes, struct jail_spec spec,
                 int sandbox_dir, struct file_state *state)
{
    auto_fd int dir = make_dir(sandbox_dir, instance->name);
    TRY(dir);
    TRY(start_jail(instance, volumes, spec));
    TRY(files_mount(&instance->files, volumes, dir, state));
    return enter_jail(instance);
}

int instance_restart(struct instance *instance, struct jail_spec spec)
{
    spec.number = instance->number;
    instance->jail = JAIL_NONE;
    memset(instance->hits, 0, sizeof instance->hits);
    TRY(start_jail(instance, instance->files.volumes, spec));
    files_look_afresh(&instance->files);
    return enter_jail(instance);
}

int instance_start(const struct volume_set *volumes, struct jail_spec spec, int sandbox_dir,
                   struct file_state *state, struct instance **ret)
{
    struct instance *instance = allocate(1, sizeof *instance);
    instance->jail = JAIL_NONE;
    format_into(instance->name, sizeof instance->name, INSTANCE_PREFIX "%u", spec.number);
    instance->number = spec.number;
    instance->serial = (uint64_t)getpid() << 32 | spec.number;
    bool existed = faccessat(sandbox_dir, instance->name, F_OK, 0) == 0;
    int result = start(instance, volumes, spec, sandbox_dir, state);
    if (result == 0) {
        *ret = instance;
        return 0;
    }
    /* Files that were there before stay for another try. */
    CLEAN_UP(instance_destroy(instance, existed ? -1 : sandbox_dir));
    return result;
}

bool instance_is_whole(const struct instance *instance)
{
    const struct volume_set *volumes = instance->files.volumes;
    for (size_t i = 1; i < volumes->mounted; i++) {
        auto_fd int point = open_in_root(instance->jail.root, volumes->bases[i].path, O_PATH);
        struct stat found, wanted;
        if (point < 0 || fstat(point, &found) < 0 ||
            fstat(instance->files.mounts[i], &wanted) < 0 || found.st_dev != wanted.st_dev)
            return false;
    }
    return true;
}

int instance_follow_host(const struct instance *instance)
{
    const struct volume_set *volumes = instance->files.volumes;
    struct stat volume;
    for (size_t i = 1; instance->jail.init && i < volumes->mounted; i++)
        if (fstat(instance->files.mounts[i], &volume) == 0)
            TRY(mount_point_follow(&instance->jail, volume.st_dev, volumes->bases[i].path));
    return 0;
}

void instance_forget(struct instance *instance)
{
    processes_release(&instance->processes);
    jail_forget(&instance->jail);
    files_release(&instance->files);
    free(instance);
}

void instance_destroy(struct instance *instance, int sandbox_dir)
{
    auto_free char *name = copy_string(instance->name);
    jail_stop(&instance->jail);
    instance_forget(instance);
    remove_tree(sandbox_dir, name);
}

void instances_clear_mounts(int sandbox_dir)
{
    auto_fd int all = open_dir(sandbox_dir, ".");
    auto_strings string_list names = {0};
    list_dir(all, &names);
    vec_each(name, &names) {
        auto_fd int dir = strncmp(*name, INSTANCE_PREFIX, strlen(INSTANCE_PREFIX)) == 0
                              ? open_dir(all, *name)
                              : -1;
        if (dir >= 0)
            overlay_clear_scratch(dir);
    }
}
