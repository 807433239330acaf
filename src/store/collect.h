/* Gives back the records and blob directories that no manifest, object in memory or root reaches.
 */
#pragma once

#include "store/packs.h"

/* No dump or sync may be under way. */
int store_collect(struct store *store, const place_list *roots);
