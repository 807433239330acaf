/* Gives back the records and blob directories that no manifest, object in memory or root
 * reaches.
 *
 * It marks what is reached, and then punches holes in the rest. No record moves, so every place
 * stays good. A pack that a fork also has a link to is left whole, since the fork may need any
 * of it, and so is one that a child of store_fork_reader has. */
#pragma once

#include "store/packs.h"

/* A sandbox that always has some fork would never get a pack back of which a record is left. So a
 * shared pack that is mostly garbage can be replaced by a copy of the rest, which costs less than
 * it frees once the others are gone. That is for the pack's writer, and for a template, which
 * outlives it. It is not for each fork. */
enum unsharing { UNSHARE_NONE, UNSHARE_OWN, UNSHARE_ALL };

/* No dump or sync may be under way. */
int store_collect(struct store *store, const place_list *roots, enum unsharing unsharing);
