/* Persistent maps from offsets to saved pages.
 *
 * A map is a radix tree whose nodes are shared between versions. A snapshot is one more reference,
 * a change copies one path, and two versions are compared in the time of their difference however
 * many checkpoints lie between them. Maps hold both the memory of processes and the contents of
 * files. NULL is the empty map. */
#pragma once

#include "store/arena.h"
#include "store/codec.h"
#include <stdbool.h>
#include <stdint.h>

#define PAGES_END ((uint64_t)1 << 48)

struct pages;

struct pages *pages_hold(struct pages *map);
void pages_drop(struct pages *map);
page_id pages_get(const struct pages *map, uint64_t offset);
/* The bytes of a page that the map has. */
const void *pages_bytes(const struct pages *map, page_id id);
/* Takes over the caller's reference to the page. */
void pages_set(struct store *store, struct pages **map, uint64_t offset, page_id id);
void pages_set_unknown(struct store *store, struct pages **map, uint64_t start, uint64_t end);
/* Turns each PAGE_UNKNOWN into PAGE_HELD. `base` is an earlier version that has none. */
void pages_mark_held(struct pages **map, const struct pages *base);
void pages_clear(struct pages **map, uint64_t start, uint64_t end);
bool pages_any(const struct pages *map, uint64_t start, uint64_t end);
uint64_t pages_count(const struct pages *map, uint64_t start, uint64_t end);

/* Visits, in order, each offset in [start, end) at which the maps differ, with its page in `to`. */
typedef int page_visitor(void *context, uint64_t offset, page_id id);
int pages_diff(const struct pages *from, const struct pages *to, uint64_t start, uint64_t end,
               page_visitor *visit, void *context);

void codec_pages(struct codec *codec, struct pages **map);
/* For a type from RECORD_PAGE to the last RECORD_MAP. */
const struct object_type *pages_type(enum record_type number);
