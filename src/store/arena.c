#include "store/arena.h"

#include "base/error.h"
#include "base/worker.h"
#include "store/packs.h"

#include <sys/mman.h>

enum { CHUNK_PAGES = 16384, CHUNK_LIMIT = 4096, HUGE_PAGES = 512 };

struct chunk {
    char *bytes;
    uint32_t *references;
    uint64_t *places;
};

static struct {
    struct chunk chunks[CHUNK_LIMIT];
    page_id next;
    page_id warm_start, warm_end; /* the last that were given to be faulted in */
    VEC(page_id) free;
} arena = {.next = PAGE_UNKNOWN + 1};

static uint32_t *references(page_id id)
{
    return &arena.chunks[id / CHUNK_PAGES].references[id % CHUNK_PAGES];
}

uint64_t *page_place(page_id id)
{
    return &arena.chunks[id / CHUNK_PAGES].places[id % CHUNK_PAGES];
}

void *page_bytes(page_id id)
{
    return arena.chunks[id / CHUNK_PAGES].bytes + id % CHUNK_PAGES * PAGE_BYTES;
}

static int ensure_chunk(page_id id)
{
    if (id / CHUNK_PAGES >= CHUNK_LIMIT)
        return fail(-ENOMEM, "the checkpoints of one sandbox cannot hold more than 256 GiB");
    struct chunk *chunk = &arena.chunks[id / CHUNK_PAGES];
    if (chunk->bytes)
        return 0;
    size_t huge = HUGE_PAGES * PAGE_BYTES;
    char *bytes = mmap(NULL, CHUNK_PAGES * PAGE_BYTES + huge, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED)
        return fail_errno("get memory for saved pages");
    chunk->bytes = bytes + (-(uintptr_t)bytes & (huge - 1));
    chunk->references = allocate(CHUNK_PAGES, sizeof *chunk->references);
    chunk->places = allocate(CHUNK_PAGES, sizeof *chunk->places);
    /* The first pages stay small, for sandboxes that save little. */
    size_t small = id < CHUNK_PAGES ? huge : 0;
    madvise(chunk->bytes + small, CHUNK_PAGES * PAGE_BYTES - small, MADV_HUGEPAGE);
    return 0;
}

int page_new(page_id *id)
{
    if (arena.free.count) {
        *id = arena.free.at[--arena.free.count];
    } else {
        TRY(ensure_chunk(arena.next));
        *id = arena.next++;
    }
    *references(*id) = 1;
    return 0;
}

void page_hold(page_id id)
{
    if (id > PAGE_UNKNOWN)
        ++*references(id);
}

void page_drop(page_id id)
{
    if (id <= PAGE_UNKNOWN || --*references(id))
        return;
    place_forget(page_place(id));
    vec_push(&arena.free, id);
}

page_id page_unless_same(page_id id, page_id earlier)
{
    if (earlier <= PAGE_UNKNOWN || memcmp(page_bytes(id), page_bytes(earlier), PAGE_BYTES) != 0)
        return id;
    page_drop(id);
    ++*references(earlier);
    return earlier;
}

/* From the far end, to meet a copy that is under way. MADV_POPULATE_WRITE would hold a lock that
 * the keeper's own mapping calls wait for, and adding 0 disturbs no other write. */
static int fault_in(void)
{
    for (page_id id = arena.warm_end; id-- > arena.warm_start;)
        __atomic_fetch_add((volatile char *)page_bytes(id), 0, __ATOMIC_RELAXED);
    return 0;
}

static page_id next_huge(uint64_t id)
{
    return (page_id)(id / HUGE_PAGES + 1) * HUGE_PAGES;
}

void pages_warm(uint64_t count)
{
    static struct worker warmer;
    if (count <= arena.free.count || arena.next + count < HUGE_PAGES || !worker_has_ended(&warmer))
        return;
    page_id start = next_huge(arena.next), end = next_huge(arena.next + count - arena.free.count);
    start = start > arena.warm_end ? start : arena.warm_end;
    for (page_id id = start; id < end; id += HUGE_PAGES)
        if (ensure_chunk(id) < 0)
            return;
    worker_finish(&warmer);
    if (start < end) {
        arena.warm_start = start;
        arena.warm_end = end;
        worker_start(&warmer, fault_in);
    }
}

uint64_t pages_total(void)
{
    return (arena.next - PAGE_UNKNOWN - 1 - arena.free.count) * PAGE_BYTES;
}

static int descending(const void *a, const void *b)
{
    return (*(const page_id *)a < *(const page_id *)b) -
           (*(const page_id *)a > *(const page_id *)b);
}

void pages_trim(void)
{
    const page_id *ids = arena.free.at;
    if (ids)
        qsort(arena.free.at, arena.free.count, sizeof *ids, descending);
    for (size_t first = 0, last = 0; ids && first < arena.free.count; first = ++last) {
        while (last + 1 < arena.free.count && ids[last + 1] + 1 == ids[last] &&
               ids[last] % CHUNK_PAGES)
            last++;
        madvise(page_bytes(ids[last]), (last - first + 1) * PAGE_BYTES, MADV_DONTNEED);
    }
}

void pages_inherit(bool inherit)
{
    for (struct chunk *chunk = arena.chunks; chunk < arena.chunks + CHUNK_LIMIT && chunk->bytes;
         chunk++)
        madvise(chunk->bytes, CHUNK_PAGES * PAGE_BYTES, inherit ? MADV_DOFORK : MADV_DONTFORK);
}
