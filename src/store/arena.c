#include "store/arena.h"

#include "base/error.h"
#include "store/store.h"

#include <sys/mman.h>

enum { CHUNK_PAGES = CHUNK_BLOCKS * BLOCK_PAGES };

#define MAPPING_BYTES ((CHUNK_PAGES + BLOCK_PAGES) * PAGE_BYTES)

void arena_init(struct arena *arena)
{
    arena->next = PAGE_UNKNOWN + 1;
}

void arena_free(struct arena *arena)
{
    worker_stop(&arena->warmer);
    for (size_t i = 0; i < ARENA_CHUNKS && arena->chunks[i].bytes; i++) {
        munmap(arena->chunks[i].mapping, MAPPING_BYTES);
        free(arena->chunks[i].references);
        free(arena->chunks[i].places);
        free(arena->chunks[i].witnesses);
        free(arena->chunks[i].blocks);
    }
    vec_free(&arena->free);
}

static uint32_t *references(struct store *store, page_id id)
{
    return &store->arena.chunks[id / CHUNK_PAGES].references[id % CHUNK_PAGES];
}

uint64_t *page_place(const struct store *store, page_id id)
{
    return &store->arena.chunks[id / CHUNK_PAGES].places[id % CHUNK_PAGES];
}

void *page_buffer(const struct store *store, page_id id)
{
    return store->arena.chunks[id / CHUNK_PAGES].bytes + id % CHUNK_PAGES * PAGE_BYTES;
}

static struct arena_block *block_of(struct store *store, page_id id)
{
    return &store->arena.chunks[id / CHUNK_PAGES].blocks[id % CHUNK_PAGES / BLOCK_PAGES];
}

static uint16_t *witness_of(const struct store *store, page_id id)
{
    return &store->arena.chunks[id / CHUNK_PAGES].witnesses[id % CHUNK_PAGES];
}

uint16_t page_witness(const struct store *store, page_id id)
{
    return *witness_of(store, id);
}

void page_set_witness(struct store *store, page_id id, uint16_t witness)
{
    block_of(store, id)->unwritten -= *witness_of(store, id) == WITNESS_UNWRITTEN;
    *witness_of(store, id) = witness;
}

static int ensure_chunk(struct store *store, page_id id)
{
    if (id / CHUNK_PAGES >= ARENA_CHUNKS)
        return fail(-ENOMEM, "the checkpoints of one sandbox cannot hold more than 256 GiB");
    struct arena_chunk *chunk = &store->arena.chunks[id / CHUNK_PAGES];
    if (chunk->bytes)
        return 0;
    size_t huge = BLOCK_PAGES * PAGE_BYTES;
    char *bytes = mmap(NULL, MAPPING_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED)
        return fail_errno("get memory for saved pages");
    chunk->mapping = bytes;
    chunk->bytes = bytes + (-(uintptr_t)bytes & (huge - 1));
    chunk->references = allocate(CHUNK_PAGES, sizeof *chunk->references);
    chunk->places = allocate(CHUNK_PAGES, sizeof *chunk->places);
    chunk->witnesses = allocate(CHUNK_PAGES, sizeof *chunk->witnesses);
    chunk->blocks = allocate(CHUNK_BLOCKS, sizeof *chunk->blocks);
    /* The first pages stay small, for sandboxes that save little. */
    size_t small = id < CHUNK_PAGES ? huge : 0;
    madvise(chunk->bytes + small, CHUNK_PAGES * PAGE_BYTES - small, MADV_HUGEPAGE);
    return 0;
}

int page_new(struct store *store, page_id *id)
{
    if (store->arena.free.count) {
        *id = store->arena.free.at[--store->arena.free.count];
    } else {
        TRY(ensure_chunk(store, store->arena.next));
        *id = store->arena.next++;
    }
    *references(store, *id) = 1;
    *witness_of(store, *id) = WITNESS_UNWRITTEN;
    block_of(store, *id)->unwritten++;
    block_of(store, *id)->is_dirty = true;
    store->arena.handed_out++;
    return 0;
}

void page_hold(struct store *store, page_id id)
{
    if (id > PAGE_UNKNOWN)
        ++*references(store, id);
}

void page_drop(struct store *store, page_id id)
{
    if (id <= PAGE_UNKNOWN || --*references(store, id))
        return;
    place_forget(store, page_place(store, id));
    page_set_witness(store, id, WITNESS_NEEDLESS);
    vec_push(&store->arena.free, id);
}

/* From the far end, to meet a copy that is under way. MADV_POPULATE_WRITE would hold a lock that
 * the keeper's own mapping calls wait for, and adding 0 disturbs no other write. */
static int fault_in(void *context)
{
    const struct store *store = context;
    for (page_id id = store->arena.warm_end; id-- > store->arena.warm_start;)
        __atomic_fetch_add((volatile char *)page_buffer(store, id), 0, __ATOMIC_RELAXED);
    return 0;
}

static page_id next_huge(uint64_t id)
{
    return (page_id)(id / BLOCK_PAGES + 1) * BLOCK_PAGES;
}

void pages_warm(struct store *store, uint64_t count)
{
    if (count <= store->arena.free.count || store->arena.next + count < BLOCK_PAGES ||
        !worker_has_ended(&store->arena.warmer))
        return;
    page_id start = next_huge(store->arena.next),
            end = next_huge(store->arena.next + count - store->arena.free.count);
    start = start > store->arena.warm_end ? start : store->arena.warm_end;
    for (page_id id = start; id < end; id += BLOCK_PAGES)
        if (ensure_chunk(store, id) < 0)
            return;
    worker_finish(&store->arena.warmer);
    if (start < end) {
        store->arena.warm_start = start;
        store->arena.warm_end = end;
        worker_start(&store->arena.warmer, fault_in, store);
    }
}

uint64_t pages_total(const struct store *store)
{
    return (store->arena.next - PAGE_UNKNOWN - 1 - store->arena.free.count) * PAGE_BYTES;
}

static int descending(const void *a, const void *b)
{
    return (*(const page_id *)a < *(const page_id *)b) -
           (*(const page_id *)a > *(const page_id *)b);
}

void pages_trim(struct store *store)
{
    const page_id *ids = store->arena.free.at;
    if (ids)
        qsort(store->arena.free.at, store->arena.free.count, sizeof *ids, descending);
    for (size_t first = 0, last = 0; ids && first < store->arena.free.count; first = ++last) {
        while (last + 1 < store->arena.free.count && ids[last + 1] + 1 == ids[last] &&
               ids[last] % CHUNK_PAGES)
            last++;
        madvise(page_buffer(store, ids[last]), (last - first + 1) * PAGE_BYTES, MADV_DONTNEED);
    }
}

void pages_inherit(const struct store *store, bool inherit)
{
    for (const struct arena_chunk *chunk = store->arena.chunks;
         chunk < store->arena.chunks + ARENA_CHUNKS && chunk->bytes; chunk++)
        madvise(chunk->bytes, CHUNK_PAGES * PAGE_BYTES, inherit ? MADV_DOFORK : MADV_DONTFORK);
}
