/* The memory that saved pages lie in. A page is named by a number and has a count of references.
 * Pages come from large mappings of their own, not from malloc, so that a child of fork can be
 * spared them and the kernel can give them huge pages. A mapping never moves, so a worker can
 * read a page while the keeper adds others. */
#pragma once

#include "base/scope.h"
#include "base/worker.h"

#define PAGE_BYTES ((uint64_t)4096)

typedef uint32_t page_id;
enum {
    PAGE_NONE,
    /* There is a page, but its bytes have not been saved. Those of the first are in a holder. */
    PAGE_HELD,
    PAGE_UNKNOWN,
};

static inline bool page_is_unsaved(page_id id)
{
    return id == PAGE_HELD || id == PAGE_UNKNOWN;
}

enum { ARENA_CHUNKS = 4096 };

struct store;

struct arena {
    page_id next; /* the first that has never been handed out */
    VEC(page_id) free;
    struct worker warmer;
    page_id warm_start, warm_end; /* the last that it was given to fault in */
    struct arena_chunk {
        void *mapping;
        char *bytes; /* within it, aligned for huge pages */
        uint32_t *references;
        uint64_t *places;
    } chunks[ARENA_CHUNKS];
};

void arena_init(struct arena *arena);
void arena_free(struct arena *arena);

/* A page with undefined bytes, to be given to pages_set or page_drop. */
int page_new(struct store *store, page_id *id);
void page_hold(struct store *store, page_id id);
void page_drop(struct store *store, page_id id);
/* Trades a reference to `id` for one to `earlier` if both have the same bytes. */
page_id page_unless_same(struct store *store, page_id id, page_id earlier);
void *page_bytes(const struct store *store, page_id id);
uint64_t *page_place(const struct store *store, page_id id);
/* Faults in the next pages to be handed out, in the background, so that a capture does not have to.
 */
void pages_warm(struct store *store, uint64_t count);
/* The bytes in use. */
uint64_t pages_total(const struct store *store);
/* Gives unused pages back to the system. */
void pages_trim(struct store *store);
/* Whether children made by fork get the saved pages. */
void pages_inherit(const struct store *store, bool inherit);
