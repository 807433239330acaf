#include "store/evictable.h"

#include <sys/mman.h>

#include "store/store.h"

enum { WORDS = PAGE_BYTES / sizeof(uint64_t) };

void page_note_written(struct store *store, page_id id)
{
    const uint64_t *words = page_buffer(store, id);
    unsigned word = 0;
    while (word < WORDS && !words[word])
        word++;
    page_set_witness(store, id, word < WORDS ? (uint16_t)(WITNESS_WORD + word) : WITNESS_NEEDLESS);
}

bool page_is_in_arena(const struct store *store, page_id id)
{
    const volatile uint64_t *words = page_buffer(store, id);
    uint16_t witness = page_witness(store, id);
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return witness < WITNESS_WORD || words[witness - WITNESS_WORD];
}

int page_read(const struct store *store, page_id id, void *bytes)
{
    if (page_is_in_arena(store, id)) {
        memcpy(bytes, page_buffer(store, id), PAGE_BYTES);
        if (page_is_in_arena(store, id))
            return 0;
    }
    struct page_record record;
    TRY(records_read_pages(store, page_place(store, id), 1, &record));
    memcpy(bytes, record.bytes, PAGE_BYTES);
    return 0;
}

bool page_equals(const struct store *store, page_id id, const void *bytes)
{
    char stored[PAGE_BYTES];
    bool is_equal = memcmp(page_buffer(store, id), bytes, PAGE_BYTES) == 0;
    if (page_is_in_arena(store, id))
        return is_equal;
    return page_read(store, id, stored) == 0 && memcmp(stored, bytes, PAGE_BYTES) == 0;
}

page_id page_unless_same(struct store *store, page_id id, page_id earlier)
{
    if (earlier <= PAGE_UNKNOWN || !page_equals(store, earlier, page_buffer(store, id)))
        return id;
    page_drop(store, id);
    page_hold(store, earlier);
    return earlier;
}

static bool is_to_offer(const struct arena_block *block, enum offer how)
{
    return !block->unwritten && (block->is_dirty || how == OFFER_AGAIN);
}

static void offer_chunk(struct arena_chunk *chunk, enum offer how)
{
    const size_t block_bytes = BLOCK_PAGES * PAGE_BYTES;
    for (size_t first = 0, end = 0; first < CHUNK_BLOCKS; first = ++end) {
        while (end < CHUNK_BLOCKS && is_to_offer(&chunk->blocks[end], how))
            chunk->blocks[end++].is_dirty = false;
        if (end > first)
            madvise(chunk->bytes + first * block_bytes, (end - first) * block_bytes,
                    how == OFFER_AND_EVICT ? MADV_DONTNEED : MADV_FREE);
    }
}

void pages_offer(struct store *store, enum offer how)
{
    for (size_t i = 0; i < ARENA_CHUNKS && store->arena.chunks[i].bytes; i++)
        offer_chunk(&store->arena.chunks[i], how);
}
