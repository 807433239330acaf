/* Random operations on many versions of a page map, against plain arrays. */
#include <string.h>

#include "check.h"
#include "store/pages.h"
#include "store/store.h"

enum { VERSIONS = 8, SLOTS = 300, ROUNDS = 20000 };

static struct store *store;
static struct pages *maps[VERSIONS];
static int model[VERSIONS][SLOTS];

/* Dense at first and then far apart, to reach every level of the tree. */
static uint64_t offset_of(int slot)
{
    uint64_t n = (uint64_t)slot;
    return (slot < 150 ? n : n * n * n * n * 8) * PAGE_BYTES;
}

static int value_of(page_id id)
{
    return id == PAGE_NONE ? 0 : *(int *)page_buffer(store, id);
}

static int apply(void *values, uint64_t offset, page_id id)
{
    int slot = 0;
    while (offset_of(slot) != offset)
        CHECK(++slot < SLOTS);
    CHECK(((int *)values)[slot] != value_of(id));
    ((int *)values)[slot] = value_of(id);
    return 0;
}

static int below(int limit)
{
    return (int)(random() % limit);
}

static void change(int round, int a, int b)
{
    int slot = below(SLOTS), end = slot + below(SLOTS - slot), choice = below(20);
    page_id id = PAGE_NONE;
    if (choice == 0) {
        struct pages *copy = pages_hold(maps[b]);
        pages_drop(maps[a]);
        maps[a] = copy;
        memmove(model[a], model[b], sizeof model[a]);
    } else if (choice == 1) {
        pages_clear(&maps[a], offset_of(slot), offset_of(end));
        memset(&model[a][slot], 0, (size_t)(end - slot) * sizeof(int));
        CHECK(!pages_any(maps[a], offset_of(slot), offset_of(end)));
    } else {
        CHECK(page_new(store, &id) == 0);
        *(int *)page_buffer(store, id) = model[a][slot] = round;
        pages_set(store, &maps[a], offset_of(slot), id);
        CHECK(id < 2 * VERSIONS * SLOTS); /* dropped pages are used again */
    }
}

int main(void)
{
    store = store_new(-1);
    srandom(1);
    for (int round = 1; round <= ROUNDS; round++) {
        int a = below(VERSIONS), b = below(VERSIONS), slot = below(SLOTS), values[SLOTS];
        change(round, a, b);
        CHECK(value_of(pages_get(maps[b], offset_of(slot))) == model[b][slot]);
        memcpy(values, model[a], sizeof values);
        CHECK(pages_diff(maps[a], maps[b], 0, PAGES_END, apply, values) == 0);
        CHECK(memcmp(values, model[b], sizeof values) == 0);
    }
    return 0;
}
