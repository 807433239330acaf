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

/* A block is one huge page. */
enum { ARENA_CHUNKS = 4096, CHUNK_BLOCKS = 32, BLOCK_PAGES = 512 };

/* See evictable.h. A page of zeros needs none, and others add the number of their word. */
enum { WITNESS_UNWRITTEN, WITNESS_NEEDLESS, WITNESS_WORD };

struct store;

struct arena {
    page_id next; /* the first that has never been handed out */
    VEC(page_id) free;
    uint64_t handed_out; /* how often a page has been */
    struct worker warmer;
    page_id warm_start, warm_end; /* the last that it was given to fault in */
    struct arena_chunk {
        void *mapping;
        char *bytes; /* within it, aligned for huge pages */
        uint32_t *references;
        uint64_t *places;
        uint16_t *witnesses;
        struct arena_block {
            uint16_t unwritten; /* pages in use that have no other copy */
            bool is_dirty;      /* since it was last offered to the kernel */
        } * blocks;
    } chunks[ARENA_CHUNKS];
};

void arena_init(struct arena *arena);
void arena_free(struct arena *arena);

/* A page with undefined bytes, to be given to pages_set or page_drop. */
int page_new(struct store *store, page_id *id);
void page_hold(struct store *store, page_id id);
void page_drop(struct store *store, page_id id);
/* To fill a new page. Any other may have been evicted, and is read through evictable.h. */
void *page_buffer(const struct store *store, page_id id);
uint16_t page_witness(const struct store *store, page_id id);
void page_set_witness(struct store *store, page_id id, uint16_t witness);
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
