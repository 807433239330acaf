/* A stop is a durable checkpoint of the present, which the manifest names for the next keeper. */
#include "base/fault.h"
#include "engine/ops/ops.h"
#include "store/reserve.h"

static int checkpoint_present(struct sandbox *sandbox)
{
    struct checkpoint *present = NULL, *head = sandbox->history.head;
    struct checkpoint_options options = {"before stop", .automatic = true, .partial = true};
    TRY(sandbox_checkpoint(sandbox, &options, &present));
    memcpy(sandbox->saver.stopped_at, present->id, sizeof sandbox->saver.stopped_at);
    sandbox_settle(sandbox, SETTLE_MEMORY);
    int result = history_find(&sandbox->history, sandbox->saver.stopped_at, &present);
    if (result == 0 && head && !present->process_count && !present->left_out &&
        memcmp(head->files.trees, present->files.trees, sizeof head->files.trees) == 0) {
        history_drop(&sandbox->history, present);
        memcpy(sandbox->saver.stopped_at, head->id, sizeof sandbox->saver.stopped_at);
    }
    return result;
}

int sandbox_stop(struct sandbox *sandbox)
{
    int result = 0;
    reserve_release_if_full(sandbox->location.dir);
    saver_collect_if_overdue(sandbox);
    if (is_saved_template(sandbox->location.name))
        memcpy(sandbox->saver.stopped_at, sandbox->history.head->id, ID_LENGTH + 1);
    else
        result = checkpoint_present(sandbox);
    history_measure(&sandbox->history);
    saver_note(&sandbox->saver, SAVE_SOON);
    if (result < 0 || (result = saver_sync(sandbox)) < 0)
        return *sandbox->saver.stopped_at = 0, result;
    fault_point("amid-stop");
    unlinkat(sandbox->location.dir, RESUME_RECORD, 0);
    instance_destroy(sandbox->live, sandbox->location.dir);
    deferred_end(&sandbox->deferred, sandbox->location.dir);
    return 0;
}
