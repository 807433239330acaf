/* Gives back the records and blob directories that no manifest, object in memory or root
 * reaches.
 *
 * It marks what is reached, and then punches holes in the rest. No record moves, so every place
 * stays good. A pack that a fork also has a link to is left whole, since the fork may need any
 * of it, and so is one that a child of store_fork_reader has. */
#pragma once

#include "store/packs.h"

/* No dump or sync may be under way. */
int store_collect(struct store *store, const place_list *roots);
