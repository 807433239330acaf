#include <malloc.h>

#include "base/error.h"
#include "engine/ops/ops.h"
#include "engine/sandbox.h"
#include "store/host_copies.h"
#include "store/reserve.h"

static void reach(struct checkpoint *checkpoint)
{
    for (; checkpoint && !checkpoint->reached; checkpoint = checkpoint->parent)
        checkpoint->reached = true;
}

int sandbox_gc_drop(struct sandbox *sandbox, const string_list *wanted)
{
    struct history *history = &sandbox->history;
    drain_finish(&sandbox->deferred.drain, &sandbox->history);
    vec_each(checkpoint, &history->all)
        (*checkpoint)->reached = false;
    vec_each(name, wanted) {
        struct checkpoint *checkpoint = NULL;
        TRY(history_find(history, *name, &checkpoint));
        reach(checkpoint);
    }
    reach(history->head);
    vec_each(checkpoint, &history->all)
        if ((*checkpoint)->tags.count)
            reach(*checkpoint);
    /* An undo is kept for itself, not for the abandoned branch that it was on. */
    vec_each(checkpoint, &history->automatic)
        (*checkpoint)->reached |= wanted->count == 0;
    return (int)history_drop_unreached(history);
}

int sandbox_gc_collect(struct sandbox *sandbox)
{
    TRY(saver_collect(sandbox));
    pages_trim(sandbox->store);
    malloc_trim(0);
    return 0;
}

void sandbox_gc_delete(const struct sandbox *sandbox)
{
    blob_dir_sweep(sandbox->volumes.dir);
    host_copies_sweep(0);
    reserve_fill();
}
