#include "engine/live/drain.h"

#include "base/fault.h"

enum { PAGES_IN_STEP = 1024, PAGES_AT_ONCE = 4096, AHEAD_MAX = 4096 };

static void save_pages(struct drain *drain, struct history *history, size_t most)
{
    uint64_t before = history_bytes_loaded(history->store);
    fault_point("amid-drain");
    if (fault_error("drain-memory") == 0 && holders_drain(&drain->holders, most) >= 0) {
        history_grow(history, drain->checkpoint, history_growth(history->store, before));
        return;
    }
    CLEAN_UP(holders_release(&drain->holders), checkpoint_drop_processes(drain->checkpoint));
    checkpoint_lose_processes(drain->checkpoint, error_text());
}

void drain_step(struct drain *drain, struct history *history)
{
    if (drain->holders.count)
        save_pages(drain, history, PAGES_IN_STEP);
}

void drain_finish(struct drain *drain, struct history *history)
{
    while (drain->holders.count)
        save_pages(drain, history, PAGES_AT_ONCE);
}

uint64_t drain_pages_left(const struct drain *drain)
{
    uint64_t pages = 0;
    vec_each(holder, &drain->holders)
        pages += holder->pages;
    return pages;
}

void drain_expect(const struct drain *drain, struct store *store, const struct checkpoint *last)
{
    uint64_t pages = 3 * last->size / PAGE_BYTES;
    pages_warm(store, (pages < AHEAD_MAX ? pages : AHEAD_MAX) + drain_pages_left(drain));
}
