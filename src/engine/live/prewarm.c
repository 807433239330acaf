#include "engine/live/prewarm.h"

#include "engine/live/disposal.h"
#include "engine/live/live.h"
#include "engine/live/rewind_cost.h"

static bool shows(const struct instance *instance, const struct checkpoint *checkpoint)
{
    return memcmp(instance->files.now.trees, checkpoint->files.trees,
                  sizeof checkpoint->files.trees) == 0;
}

void prewarm_start(struct sandbox *sandbox)
{
    struct checkpoint *head = sandbox->history.head;
    if (sandbox->deferred.prewarmed || !head || !head->loaded ||
        sandbox->deferred.drain.holders.count || !sandbox->live->jail.init ||
        sandbox->live->processes.has_pins || !remount_is_better(sandbox->live, head))
        return;
    if (sandbox_start_instance(sandbox, &head->files, &sandbox->deferred.prewarmed) == 0 &&
        head->image.processes.count &&
        template_ensure(sandbox->store, &head->template, &head->image) == 0)
        history_touch(&sandbox->history, head);
}

struct instance *prewarm_take(struct sandbox *sandbox, const struct checkpoint *checkpoint)
{
    struct instance *ready = sandbox->deferred.prewarmed;
    if (!ready || ready->last_pid != sandbox->history.last_pid || !shows(ready, checkpoint) ||
        jail_sync(&ready->jail) < 0)
        return NULL;
    sandbox->deferred.prewarmed = NULL;
    return ready;
}

void prewarm_drop_if_stale(struct sandbox *sandbox)
{
    if (!sandbox->deferred.prewarmed ||
        (sandbox->deferred.prewarmed->last_pid == sandbox->history.last_pid &&
         sandbox->history.head && shows(sandbox->deferred.prewarmed, sandbox->history.head)))
        return;
    dispose_in_child(sandbox->deferred.prewarmed, sandbox->store);
    sandbox->deferred.prewarmed = NULL;
}
