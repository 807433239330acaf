/* Gives back the records and blob directories that no manifest, object in memory or root
 * reaches.
 *
 * It marks what is reached, and then punches holes in the rest. No record moves, so every place
 * stays good. A pack that a fork also has a link to is left whole, since the fork may need any
 * of it, and so is one that a child of store_fork_reader has. */
#pragma once

#include "store/packs.h"

/* No dump or sync may be under way.
 *
 * A sandbox that always has some fork would never get a pack back of which a record is left. With
 * `unshares`, such a pack that is mostly garbage is replaced by a copy of the rest, which costs
 * less than it frees once those forks are gone. Only the pack's writer does so, and not each fork.
 */
int store_collect(struct store *store, const place_list *roots, bool unshares);
