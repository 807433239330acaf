#include "engine/live/disposal.h"

#include <sys/resource.h>

#include "base/home.h"
#include "base/host.h"
#include "base/io.h"
#include "store/reserve.h"
#include "store/store.h"

/* It waits until the keeper has let go, so that the slow last close of each handle is its own. */
static _Noreturn void clean_up(const struct instance *instance, int sandbox_dir, int volumes_dir,
                               int go, int writing)
{
    int keep[5 + 2 * VOLUME_MAX] = {go, sandbox_dir, volumes_dir, writing};
    if (instance) {
        keep[4] = instance->files.watch.inotify;
        memcpy(keep + 5, instance->files.mounts, sizeof instance->files.mounts);
        memcpy(keep + 5 + VOLUME_MAX, instance->files.anchors, sizeof instance->files.anchors);
    }
    close_others(keep, COUNT(keep));
    setpriority(PRIO_PROCESS, 0, 10);
    while (read(go, &(char){0}, 1) < 0 && errno == EINTR)
        ;
    close_others(keep, 4);
    if (instance)
        remove_tree(sandbox_dir, instance->name);
    blob_dir_sweep(volumes_dir);
    reserve_fill();
    _exit(0);
}

void dispose_in_child(struct instance *instance, struct store *store)
{
    int sandbox_dir = store->sandbox_dir, volumes_dir = store->volumes_dir;
    int ends[2] = {-1, -1};
    if (instance)
        jail_stop(&instance->jail);
    /* The keeper's own handle carries its lock. */
    auto_fd int dir = open_dir(sandbox_dir, ".");
    auto_fd int writing = home_begin_writing(host.store);
    pages_inherit(store, false);
    pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid == 0)
        clean_up(instance, dir, volumes_dir, ends[0], writing);
    pages_inherit(store, true);
    if (instance && pid > 0)
        instance_forget(instance);
    else if (instance)
        instance_destroy(instance, sandbox_dir);
    blob_dir_sweep_due(store);
    close_fd(&ends[0]);
    close_fd(&ends[1]);
}
