/* While a command makes a large change, the instance that a rollback would need is made ready. */
#include "engine/live/disposal.h"
#include "engine/live/restore.h"

static bool shows(const struct instance *instance, const struct checkpoint *checkpoint)
{
    return memcmp(instance->files.now.trees, checkpoint->files.trees,
                  sizeof checkpoint->files.trees) == 0;
}

void sandbox_foresee(struct sandbox *sandbox)
{
    struct checkpoint *head = sandbox->history.head;
    if (sandbox->spare || !head || !head->loaded || sandbox->holders.count ||
        !sandbox->live->jail.init || sandbox->live->processes.has_pins ||
        !rollback_remounts(sandbox, head))
        return;
    if (sandbox_start_instance(sandbox, &head->files, &sandbox->spare) == 0 &&
        head->image.processes.count &&
        template_ensure(sandbox->store, &head->template, &head->image) == 0)
        history_touch(&sandbox->history, head);
}

struct instance *spare_take(struct sandbox *sandbox, const struct checkpoint *checkpoint)
{
    struct instance *spare = sandbox->spare;
    if (!spare || spare->last_pid != sandbox->last_pid || !shows(spare, checkpoint) ||
        jail_sync(&spare->jail) < 0)
        return NULL;
    sandbox->spare = NULL;
    return spare;
}

void spare_drop_if_stale(struct sandbox *sandbox)
{
    if (!sandbox->spare || (sandbox->spare->last_pid == sandbox->last_pid &&
                            sandbox->history.head && shows(sandbox->spare, sandbox->history.head)))
        return;
    dispose_in_child(sandbox->spare, sandbox->store);
    sandbox->spare = NULL;
}
