/* The journal keeps the files of the checkpoints that no manifest has yet, so that an id outlives
 * its keeper from the moment that it is returned. Processes are too large to write at once, and are
 * left to the next dump.
 *
 * An entry is a record in a pack. The file JOURNAL has their count and their places, and is written
 * in place. Like the resume record it is never synced, and is good for as long as the page cache
 * is. */
#pragma once

#include "engine/history/history.h"
#include "store/packs.h"

#define JOURNAL "journal"

/* Writes the entry of a checkpoint. See dump_directly for -EINPROGRESS. */
int journal_write(const struct history *history, struct checkpoint *checkpoint);
/* Lists the entries that are still needed, and then that of `newest`, which may be NULL. */
int journal_publish(const struct history *history, const struct checkpoint *newest,
                    place_list *entries);
/* Adds the checkpoints that the history lacks. Returns how many of them have lost processes. */
size_t journal_replay(struct history *history);
/* How many that would add. */
size_t journal_count_missing(const struct history *history);
