/* Once a page's record is written, the arena has only a copy, which the kernel may take back.
 *
 * A block of the arena with no unwritten page is offered by MADV_FREE. It stays mapped, and is as
 * quick to read as before, until the machine or the cgroup needs memory. Then it goes as page cache
 * does, with no swap. So the kernel bounds the copies of all keepers together, and what is left is
 * the packs' page cache, which they share. Reading from that alone, with the checksum, would make
 * every write-back take 1.6 times as long.
 *
 * A page that was taken reads as zeros, from any moment on. So each has a witness: a word that is
 * not zero. A reader copies the page first and looks at the witness afterwards. If that is gone, it
 * reads the record. No pack is mapped, so a damaged one gives an error and never a signal. */
#pragma once

#include "store/arena.h"

/* For a page whose record can be read from now on. */
void page_note_written(struct store *store, page_id id);

/* Whether all that has been read from page_buffer so far was the page. */
bool page_is_in_arena(const struct store *store, page_id id);
/* Fit for a second thread while the first leaves the store alone. */
int page_read(const struct store *store, page_id id, void *bytes);
/* A page that cannot be read equals nothing. */
bool page_equals(const struct store *store, page_id id, const void *bytes);
/* Trades a reference to a new page for one to `earlier` if both have the same bytes. */
page_id page_unless_same(struct store *store, page_id id, page_id earlier);

enum offer {
    OFFER_NEW,
    /* The kernel passes over a block while a child of fork shares it, and does not tell. */
    OFFER_AGAIN,
    OFFER_AND_EVICT,
};
void pages_offer(struct store *store, enum offer how);
