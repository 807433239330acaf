#include "engine/persist/cache.h"

#include "base/host.h"
#include "base/io.h"
#include "jail/cgroup.h"
#include "store/evictable.h"
#include "store/store.h"

enum { LOADED_MAX = 1024, CACHE_DEFAULT = 256 << 20 };
#define OFFER_AGAIN_NS 10000000000LL

static const char *setting(void)
{
    return getenv("DELTABOX_CACHE_MB");
}

static uint64_t bytes_for_past(void)
{
    return setting() ? strtoull(setting(), NULL, 10) << 20 : CACHE_DEFAULT;
}

uint64_t cache_bytes(const struct store *store)
{
    return pages_total(store) + nodes_total();
}

/* What the present takes, twice, and a cache of the past. */
static uint64_t bytes_allowed(const struct history *history)
{
    return bytes_for_past() + (history->head ? 2 * image_bytes(&history->head->image) : 0);
}

bool cache_trim(struct history *history)
{
    while (cache_bytes(history->store) > bytes_allowed(history) ||
           history->loaded.count > LOADED_MAX)
        if (!history_evict(history))
            return false;
    return true;
}

/* All keepers go by the machine's one figure, so together they stop at half of its memory. It is
 * not MemAvailable, which goes on counting an offered page after that is used again. */
static bool memory_is_ample(const struct store *store)
{
    uint64_t memory = cgroups_own_memory(host.memory);
    return cache_bytes(store) < memory / 4 && host_memory_of_processes() < memory / 2;
}

bool cache_is_overdrawn(const struct history *history)
{
    return cache_bytes(history->store) > 2 * bytes_allowed(history) &&
           history->last_number > history->stored_number + 1 &&
           (setting() || !memory_is_ample(history->store));
}

void cache_offer(struct store *store)
{
    pages_offer(store, bytes_for_past() ? OFFER_NEW : OFFER_AND_EVICT);
}

int64_t cache_step(struct cache *cache, struct store *store)
{
    if (cache->offer_at && cache->offer_at <= monotonic_ns()) {
        cache->offer_at = 0;
        cache_offer(store);
        pages_offer(store, OFFER_AGAIN);
    }
    if (!cache->offer_at && cache->handed_out != store->arena.handed_out) {
        cache->handed_out = store->arena.handed_out;
        cache->offer_at = monotonic_ns() + OFFER_AGAIN_NS;
    }
    return cache->offer_at;
}
