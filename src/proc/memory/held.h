/* The pages that a process has left in a holder. Its map has PAGE_HELD for them, and so has each
 * version that is made from that until they are saved. So the process can be captured again before
 * then, and those versions are filled in afterwards. */
#pragma once

#include "store/pages.h"

struct held {
    unsigned references;
    enum { HELD_WAITING, HELD_SAVED, HELD_LOST } state;
    struct pages *marked; /* the map as it was left */
    struct pages *saved;  /* the same with all its pages, once they are saved */
};

struct held *held_new(struct pages *marked);
struct held *held_share(struct held *held);
void held_release(struct held **held);
/* Replaces each PAGE_HELD in a map of that process by the saved page. */
void held_fill_in(const struct held *held, struct store *store, struct pages **map);
