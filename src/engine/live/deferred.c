#include "engine/live/deferred.h"

#include "engine/live/disposal.h"
#include "engine/live/live.h"
#include "engine/live/prewarm.h"
#include "engine/live/restore.h"
#include "engine/live/seal.h"
#include "store/reserve.h"

static int mount_on(struct sandbox *sandbox, struct checkpoint *checkpoint)
{
    reserve_release_if_full(sandbox->location.dir);
    return replace_instance(sandbox, checkpoint);
}

/* A rollback has retired the sealed instance already. After a checkpoint it is still the live one.
 */
static void finish_seal(struct sandbox *sandbox)
{
    struct deferred *deferred = &sandbox->deferred;
    struct checkpoint *checkpoint = deferred->seal.checkpoint;
    if (!checkpoint)
        return;
    seal_release(&deferred->seal);
    if (!deferred->retired && mount_on(sandbox, checkpoint) < 0) {
        sandbox_lose_processes(sandbox);
        deferred->lacks_mount = true;
        memcpy(sandbox->saver.recorder.record.lower, checkpoint->id, sizeof checkpoint->id);
    }
    moving_end(sandbox, NULL);
}

/* A new instance may have a deep stack of layers, which is then merged. */
static void dispose_of_retired(struct sandbox *sandbox)
{
    struct deferred *deferred = &sandbox->deferred;
    const struct volume_set *volumes = &sandbox->volumes;
    if (deferred->retired || blob_dir_sweep_due(sandbox->store))
        dispose_in_child(deferred->retired, sandbox->store);
    for (size_t i = 0; deferred->retired && i < volumes->mounted; i++)
        merge_start(&deferred->merge, sandbox->live->files.lower.layers[i],
                    volumes->bases[i].blob_dir, sandbox->store);
    deferred->retired = NULL;
}

int sandbox_settle(struct sandbox *sandbox, enum settling how)
{
    struct checkpoint *head = sandbox->history.head;
    if (how == SETTLE_MEMORY)
        drain_finish(&sandbox->deferred.drain, &sandbox->history);
    finish_seal(sandbox);
    int result =
        how == SETTLE_INSTANCE && sandbox->deferred.lacks_mount ? mount_on(sandbox, head) : 0;
    if (result < 0)
        return fail_context(result, "its files are safe in checkpoint %s, but cannot be mounted",
                            head->id);
    dispose_of_retired(sandbox);
    prewarm_drop_if_stale(sandbox);
    return 0;
}

int deferred_take_error(struct deferred *deferred)
{
    int result = error_raise(&deferred->error);
    error_clear(&deferred->error);
    return result;
}

void deferred_end(struct deferred *deferred, int sandbox_dir)
{
    if (deferred->prewarmed)
        instance_destroy(deferred->prewarmed, sandbox_dir);
    deferred->prewarmed = NULL;
}

void deferred_forget(struct deferred *deferred)
{
    if (deferred->prewarmed)
        instance_forget(deferred->prewarmed);
    merge_abandon(&deferred->merge);
    vec_free(&deferred->drain.holders);
    vec_free(&deferred->drain.waiting);
    error_clear(&deferred->error);
}
