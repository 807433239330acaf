/* Saves the memory that a checkpoint left in holders, after its processes have gone on.
 *
 * Only the newest checkpoint can be in that state, since whatever pauses a sandbox or reads a
 * checkpoint's memory finishes the drain first. If it fails, the checkpoint keeps its id and its
 * files, and says that it has lost its processes. */
#pragma once

#include "engine/history/history.h"
#include "proc/memory/holder.h"

struct drain {
    struct checkpoint *checkpoint;
    holder_list holders; /* empty when there is nothing to do */
};

/* Saves a few milliseconds' worth. */
void drain_step(struct drain *drain, struct history *history);
void drain_finish(struct drain *drain, struct history *history);
uint64_t drain_pages_left(const struct drain *drain);
/* Gets memory ready for the drain, and for a few more checkpoints like the last. */
void drain_expect(const struct drain *drain, struct store *store, const struct checkpoint *last);
