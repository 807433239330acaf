/* Saves the memory that a checkpoint left in holders, after its processes have gone on.
 *
 * Whatever reads a checkpoint's memory, or pauses the sandbox, finishes the drain first. Only a new
 * checkpoint is taken beside a long one: it starts no holder, and waits for the same pages. If the
 * drain fails, those checkpoints keep their ids and files, and say that they have lost their
 * processes. */
#pragma once

#include "engine/history/history.h"
#include "proc/memory/holder.h"

struct drain {
    checkpoint_list waiting; /* the first left the holders */
    holder_list holders;     /* empty when there is nothing to do */
    int64_t starts_at;       /* monotonic */
};

/* Saves a few milliseconds' worth, and returns when the next step is due. */
int64_t drain_step(struct drain *drain, struct history *history);
void drain_finish(struct drain *drain, struct history *history);
void drain_finish_if_short(struct drain *drain, struct history *history);
/* For each new checkpoint. */
void drain_add(struct drain *drain, struct checkpoint *checkpoint);
/* For one that has failed: ends the holders, if it started them. */
void drain_withdraw(struct drain *drain);
/* When the checkpoints are of no more use. */
void drain_abandon(struct drain *drain);
uint64_t drain_pages_left(const struct drain *drain);
/* Gets memory ready for a few more checkpoints like the last, unless a drain is to do so. */
void drain_expect(const struct drain *drain, struct store *store, const struct checkpoint *last);
