#include "proc/memory/held.h"

struct held *held_new(struct pages *marked)
{
    struct held *held = allocate(1, sizeof *held);
    held->marked = pages_hold(marked);
    return held_share(held);
}

struct held *held_share(struct held *held)
{
    held->references++;
    return held;
}

void held_release(struct held **held)
{
    if (*held && !--(*held)->references) {
        pages_drop((*held)->marked);
        pages_drop((*held)->saved);
        free(*held);
    }
    *held = NULL;
}

struct filling {
    struct store *store;
    struct pages *map;
};

static int repeat_change(void *context, uint64_t address, page_id id)
{
    struct filling *filling = context;
    page_hold(filling->store, id);
    if (id == PAGE_NONE)
        pages_clear(&filling->map, address, address + PAGE_BYTES);
    else
        pages_set(filling->store, &filling->map, address, id);
    return 0;
}

/* It starts from the saved map, and so takes time only for what has changed since. */
void held_fill_in(const struct held *held, struct store *store, struct pages **map)
{
    struct filling filling = {store, pages_hold(held->saved)};
    pages_diff(held->marked, *map, 0, PAGES_END, repeat_change, &filling);
    pages_drop(*map);
    *map = filling.map;
}
