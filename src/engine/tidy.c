/* What a keeper does between a reply and the next request. */
#include "base/io.h"
#include "engine/janitor.h"
#include "engine/pause.h"
#include "engine/restore.h"

static int seal(struct sandbox *sandbox, struct instance *old, struct checkpoint *checkpoint,
                struct stash *stash)
{
    uint64_t before = sandbox_size();
    int result = files_seal(&old->files, stash, &checkpoint->files);
    if (result < 0)
        return sandbox_abandon(sandbox, checkpoint), result;
    history_grow(&sandbox->history, checkpoint, sandbox_growth(before + stash->bytes));
    checkpoint->unmeasured = stash_hold(stash);
    return 0;
}

/* The stash has the only copy of the present, so a crash at any point must be able to find it. */
static void seal_live(struct sandbox *sandbox, struct checkpoint *checkpoint, struct stash *stash)
{
    stash_link_mark(stash, SEALING_LINK);
    memcpy(sandbox->ledger.sealing, stash->name, sizeof stash->name);
    sandbox_note_target(sandbox, checkpoint);
    if (seal(sandbox, sandbox->live, checkpoint, stash) < 0) {
        *sandbox->ledger.sealing = 0;
        sandbox_note_target(sandbox, NULL);
    } else if (saver_write(sandbox), replace_instance(sandbox, checkpoint) < 0) {
        error_prefix("the files are safe in checkpoint %s; roll back to go on", checkpoint->id);
        sandbox_note_trouble(sandbox);
        sandbox_lose_processes(sandbox);
    }
    unlinkat(sandbox->dir, SEALING_LINK, 0);
}

void sandbox_tidy(struct sandbox *sandbox)
{
    struct checkpoint *sealed = sandbox->sealing.checkpoint;
    sandbox->sealing.checkpoint = NULL;
    if (sealed && sandbox->retired) {
        jail_stop(&sandbox->retired->jail);
        seal(sandbox, sandbox->retired, sealed, sandbox->sealing.stash);
    } else if (sealed) {
        seal_live(sandbox, sealed, sandbox->sealing.stash);
    }
    stash_release(&sandbox->sealing.stash);
    if (sandbox->retired || stash_sweep_due())
        janitor_dispose(sandbox->retired, sandbox->dir, sandbox->family.dir);
    if (sandbox->retired)
        for (size_t i = 0; i < sandbox->family.mounted; i++)
            merge_start(&sandbox->merge, sandbox->live->files.floor.layers[i],
                        sandbox->family.bases[i].stash, sandbox->family.dir);
    sandbox->retired = NULL;
    spare_drop_if_stale(sandbox);
}
