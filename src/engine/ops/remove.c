/* Removing a sandbox has two steps, so that its client need not wait for the second. */
#include "base/io.h"
#include "engine/ops/ops.h"
#include "store/host_copies.h"

enum { COPIES_KEPT_SECONDS = 3600 };

int sandbox_remove(struct sandbox *sandbox)
{
    if (sandbox->location.dir < 0)
        return 0;
    TRY(location_vacate(&sandbox->location));
    drain_abandon(&sandbox->deferred.drain);
    if (sandbox->live)
        jail_stop(&sandbox->live->jail);
    return 0;
}

void sandbox_delete(struct sandbox *sandbox, int keep)
{
    if (sandbox->location.dir < 0)
        return;
    saver_quiesce(sandbox);
    if (sandbox->live) {
        instance_destroy(sandbox->live, sandbox->location.dir);
        sandbox->live = NULL;
    }
    deferred_end(&sandbox->deferred, sandbox->location.dir);
    if (sandbox->volumes.count)
        close_others((int[]){sandbox->location.siblings, sandbox->location.dir, keep},
                     3); /* unlocks our blob directories */
    else
        instances_clear_mounts(sandbox->location.dir);
    volumes_leave(sandbox->location.dir);
    remove_tree(sandbox->location.siblings, sandbox->location.name);
    close_fd(&sandbox->location.dir);
    if (!sandbox->location.is_fork)
        host_copies_sweep(COPIES_KEPT_SECONDS);
}
