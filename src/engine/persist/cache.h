/* Decides what of a sandbox's history stays in its keeper's memory. Old checkpoints are unloaded
 * past a bound, and the written pages of the rest are the kernel's to evict (store/evictable.h). */
#pragma once

#include "engine/history/history.h"

struct cache {
    uint64_t handed_out; /* the arena's count, when `offer_at` was last set */
    int64_t offer_at;    /* monotonic; 0 if nothing is due */
};

uint64_t cache_bytes(const struct store *store);
/* Unloads checkpoints that are stored, and returns whether that was enough. */
bool cache_trim(struct history *history);
/* Whether so much is unwritten that the next checkpoint should wait for the disk. */
bool cache_is_overdrawn(const struct history *history);

/* After pages were written, and before a fork of the keeper shares them. */
void cache_offer(struct store *store);
/* Offers the rest, a while after any page was used. Returns when it is next due. */
int64_t cache_step(struct cache *cache, struct store *store);
