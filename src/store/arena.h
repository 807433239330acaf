/* The memory that saved pages lie in. They are counted, and named by number. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define PAGE_BYTES ((uint64_t)4096)

typedef uint32_t page_id;
enum {
    PAGE_NONE,
    PAGE_UNKNOWN, /* there is a page, but its bytes have not been saved */
};

/* A page with undefined bytes, to be given to pages_set or page_drop. */
int page_new(page_id *id);
void page_hold(page_id id);
void page_drop(page_id id);
/* Trades a reference to `id` for one to `earlier` if both have the same bytes. */
page_id page_unless_same(page_id id, page_id earlier);
void *page_bytes(page_id id);
uint64_t *page_place(page_id id);
/* Faults in the next pages to be handed out, in the background, so that a capture does not have to.
 */
void pages_warm(uint64_t count);
/* The bytes in use. */
uint64_t pages_total(void);
/* Gives unused pages back to the system. */
void pages_trim(void);
/* Whether children made by fork get the saved pages. */
void pages_inherit(bool inherit);
