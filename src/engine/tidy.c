/* What a keeper does between a reply and the next request. */
#include "base/io.h"
#include "engine/janitor.h"
#include "engine/pause.h"

static int finish_seal(struct sandbox *sandbox, struct checkpoint *checkpoint, struct stash *stash)
{
    struct instance *old = sandbox->retired ? sandbox->retired : sandbox->live;
    uint64_t before = sandbox_size();
    if (old == sandbox->retired)
        jail_stop(&old->jail);
    int result = files_seal(&old->files, stash, &checkpoint->files);
    if (result < 0) {
        error_prefix("checkpoint %s could not be finished, and is gone", checkpoint->id);
        history_drop(&sandbox->history, checkpoint);
        return result;
    }
    checkpoint->size += sandbox_growth(before + stash->bytes);
    checkpoint->unmeasured = stash_hold(stash);
    if (old == sandbox->retired || (result = replace_instance(sandbox, checkpoint)) == 0)
        return 0;
    error_prefix("the files are safe in checkpoint %s; roll back to go on", checkpoint->id);
    sandbox_lose_processes(sandbox);
    return result;
}

void sandbox_tidy(struct sandbox *sandbox)
{
    struct checkpoint *sealed = sandbox->sealing.checkpoint;
    sandbox->sealing.checkpoint = NULL;
    if (sealed && finish_seal(sandbox, sealed, sandbox->sealing.stash) < 0) {
        free(sandbox->trouble);
        sandbox->trouble = copy_string(error_text());
    }
    stash_release(&sandbox->sealing.stash);
    if (sandbox->retired || stash_sweep_due())
        janitor_dispose(sandbox->retired, sandbox->dir, sandbox->family.dir);
    if (sandbox->retired)
        for (size_t i = 0; i < sandbox->family.count; i++)
            merge_start(&sandbox->merge, sandbox->live->files.floor.layers[i],
                        sandbox->family.bases[i].stash, sandbox->family.dir);
    sandbox->retired = NULL;
    spare_drop_if_stale(sandbox);
}
