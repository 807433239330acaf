#include <malloc.h>

#include "base/error.h"
#include "engine/ops/ops.h"
#include "engine/sandbox.h"
#include "store/host_copies.h"
#include "store/reserve.h"

static void reach(struct checkpoint *checkpoint, size_t count)
{
    for (; checkpoint && !checkpoint->reached && count; checkpoint = checkpoint->parent, count--)
        checkpoint->reached = true;
}

int sandbox_gc_drop(struct sandbox *sandbox, const string_list *wanted, size_t last)
{
    struct history *history = &sandbox->history;
    size_t of_others = last ? 1 : SIZE_MAX;
    drain_finish(&sandbox->deferred.drain, &sandbox->history);
    vec_each(checkpoint, &history->all)
        (*checkpoint)->reached = false;
    reach(history->head, last ? last : SIZE_MAX);
    vec_each(name, wanted) {
        struct checkpoint *checkpoint = NULL;
        TRY(history_find(history, *name, &checkpoint));
        reach(checkpoint, of_others);
    }
    vec_each(checkpoint, &history->all)
        if ((*checkpoint)->tags.count)
            reach(*checkpoint, of_others);
    /* An undo is kept for itself, not for the abandoned branch that it was on. */
    vec_each(checkpoint, &history->automatic)
        (*checkpoint)->reached |= wanted->count == 0;
    return (int)history_drop_unreached(history);
}

void sandbox_gc_recount(struct sandbox *sandbox, uint64_t dropped)
{
    struct history *history = &sandbox->history;
    uint64_t uncounted = history_bytes_uncounted(history);
    if (history->all.count)
        history_grow(history, history->all.at[0], uncounted < dropped ? uncounted : dropped);
}

int sandbox_gc_collect(struct sandbox *sandbox, enum unsharing unsharing)
{
    TRY(saver_collect(sandbox, unsharing));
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
