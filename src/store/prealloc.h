/* A checkpoint returns before its memory is written, so the disk for that is allocated first: a
 * file in the sandbox's directory holds the blocks until the dump needs them. Nothing is
 * allocated while the disk has ample room. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct store;

/* Makes sure that this much in all can be written. */
int prealloc_cover(const struct store *store, uint64_t bytes);
/* If `result` tells of a full disk, frees about this much, and returns whether there was any. Fit
 * for a worker. */
bool prealloc_spend(const struct store *store, int result, uint64_t bytes);
/* Frees all but this much. */
void prealloc_trim(const struct store *store, uint64_t bytes);
