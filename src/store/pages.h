/* Saved pages, and persistent maps from offsets to them.
 *
 * A map is a radix tree whose nodes are shared between versions. A snapshot is one more reference,
 * a change copies one path, and two versions are compared in the time of their difference however
 * many checkpoints lie between them. Maps hold both the memory of processes and the contents of
 * files. NULL is the empty map. */
#pragma once

#include "store/codec.h"
#include <stdbool.h>
#include <stdint.h>

#define PAGE_BYTES ((uint64_t)4096)
#define PAGES_END ((uint64_t)1 << 48)

typedef uint32_t page_id;
enum {
    PAGE_NONE,
    PAGE_UNKNOWN, /* there is a page, but its bytes have not been saved */
};

struct pages;

/* A page with undefined bytes, to be given to pages_set or page_drop. */
int page_new(page_id *id);
void page_drop(page_id id);
/* Trades a reference to `id` for one to `earlier` if both have the same bytes. */
page_id page_unless_same(page_id id, page_id earlier);
void *page_bytes(page_id id);
/* Faults in the next pages to be handed out, in the background, so that a capture does not have to.
 */
void pages_warm(uint64_t count);
/* The bytes in use. */
uint64_t pages_total(void);
/* Gives unused pages back to the system. */
void pages_trim(void);
/* Whether children made by fork get the saved pages. */
void pages_inherit(bool inherit);

struct pages *pages_hold(struct pages *map);
void pages_drop(struct pages *map);
page_id pages_get(const struct pages *map, uint64_t offset);
/* Takes over the caller's reference to the page. */
void pages_set(struct pages **map, uint64_t offset, page_id id);
void pages_set_unknown(struct pages **map, uint64_t start, uint64_t end);
void pages_clear(struct pages **map, uint64_t start, uint64_t end);
bool pages_any(const struct pages *map, uint64_t start, uint64_t end);

/* Visits, in order, each offset in [start, end) at which the maps differ, with its page in `to`. */
typedef int page_visitor(void *context, uint64_t offset, page_id id);
int pages_diff(const struct pages *from, const struct pages *to, uint64_t start, uint64_t end,
               page_visitor *visit, void *context);

void codec_pages(struct codec *codec, struct pages **map);
/* For a type from RECORD_PAGE to the last RECORD_MAP. */
const struct object_type *pages_type(enum record_type number);
