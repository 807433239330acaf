#include "engine/live/drain.h"

#include "base/fault.h"
#include "base/io.h"

enum { PAGES_IN_STEP = 1024, PAGES_AT_ONCE = 4096, AHEAD_MAX = 4096, LONG_DRAIN = 8192 };
/* A drain takes two processors, so it lets the client have one for its reply first. */
enum { REPLY_NS = 1000000 };

void drain_add(struct drain *drain, struct checkpoint *checkpoint)
{
    if (!drain->holders.count || !checkpoint->image.processes.count)
        return;
    if (!drain->waiting.count)
        drain->starts_at = monotonic_ns() + REPLY_NS;
    vec_push(&drain->waiting, checkpoint);
}

void drain_withdraw(struct drain *drain)
{
    if (!drain->waiting.count)
        holders_release(&drain->holders);
}

void drain_abandon(struct drain *drain)
{
    holders_release(&drain->holders);
    vec_free(&drain->waiting);
}

static void lose_processes(struct drain *drain)
{
    auto_free char *why = copy_string(error_text());
    vec_each(each, &drain->waiting)
        checkpoint_lose_processes(*each, why);
    drain_abandon(drain);
}

static void end_holder(struct drain *drain)
{
    vec_each(each, &drain->waiting)
        holder_fill_in(vec_last(&drain->holders), &(*each)->image);
    holders_release_last(&drain->holders);
    if (!drain->holders.count)
        vec_free(&drain->waiting);
}

static void save_pages(struct drain *drain, struct history *history, size_t most)
{
    uint64_t before = history_bytes_loaded(history->store);
    fault_point("amid-drain");
    int result = fault_error("drain-memory");
    if (result == 0)
        result = holder_drain(vec_last(&drain->holders), most);
    if (result < 0) {
        lose_processes(drain);
        return;
    }
    history_grow(history, *drain->waiting.at, history_growth(history->store, before));
    if (result)
        end_holder(drain);
}

static void warm(const struct drain *drain, struct store *store)
{
    pages_warm(store, drain_pages_left(drain) + AHEAD_MAX);
}

int64_t drain_step(struct drain *drain, struct history *history)
{
    if (drain->waiting.count && drain->starts_at <= monotonic_ns() &&
        fault_error("drain-step") == 0) {
        warm(drain, history->store);
        save_pages(drain, history, PAGES_IN_STEP);
    }
    return drain->starts_at > monotonic_ns() ? drain->starts_at : monotonic_ns();
}

void drain_finish(struct drain *drain, struct history *history)
{
    if (drain->waiting.count)
        warm(drain, history->store);
    while (drain->waiting.count)
        save_pages(drain, history, PAGES_AT_ONCE);
}

void drain_finish_if_short(struct drain *drain, struct history *history)
{
    if (drain_pages_left(drain) < LONG_DRAIN)
        drain_finish(drain, history);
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
    if (!drain->holders.count)
        pages_warm(store, pages < AHEAD_MAX ? pages : AHEAD_MAX);
}
