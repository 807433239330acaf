/* eviction-check DIRECTORY: reads pages while another thread has the kernel evict them. */
#include <stdatomic.h>
#include <sys/mman.h>

#include "base/io.h"
#include "check.h"
#include "proc/memory/transfer.h"
#include "store/store.h"

enum { PAGES = 3000, ROUNDS = 6, PAGED_OUT_AT_ONCE = 8 };

static struct store *store;
static struct pages *map;
static char model[PAGES][PAGE_BYTES];
static _Alignas(PAGE_BYTES) char target[PAGES][PAGE_BYTES];
static atomic_bool is_evicting;

static page_id id_at(size_t page)
{
    return pages_get(map, page * PAGE_BYTES);
}

/* Each has one byte that is not zero, anywhere, or none. */
static void renew(size_t page)
{
    page_id id = PAGE_NONE;
    memset(model[page], 0, PAGE_BYTES);
    model[page][(size_t)random() % PAGE_BYTES] = (char)(random() % 8);
    pages_clear(&map, page * PAGE_BYTES, (page + 1) * PAGE_BYTES);
    CHECK(page_new(store, &id) == 0);
    memcpy(page_buffer(store, id), model[page], PAGE_BYTES);
    pages_set(store, &map, page * PAGE_BYTES, id);
}

static void visit_map(struct codec *codec, void *part)
{
    codec_pages(codec, part);
}

static void *evict(void *context)
{
    for (size_t page = PAGES; page >= PAGED_OUT_AT_ONCE && is_evicting;) {
        page -= PAGED_OUT_AT_ONCE;
        madvise(page_buffer(store, id_at(page)), PAGED_OUT_AT_ONCE * PAGE_BYTES, MADV_PAGEOUT);
    }
    return context;
}

static void check_transfer(void)
{
    auto_vec page_list list = {0};
    for (size_t page = 0; page < PAGES; page++)
        page_list_add(&list, (uintptr_t)target[page], id_at(page));
    memset(target, -1, sizeof target);
    CHECK(pages_write(store, getpid(), -1, &list) == 0);
    CHECK(memcmp(target, model, sizeof model) == 0);
}

static void check_each(void)
{
    static const char zeros[PAGE_BYTES];
    for (size_t page = 0; page < PAGES; page++) {
        CHECK(page_read(store, id_at(page), target[page]) == 0);
        CHECK(memcmp(target[page], model[page], PAGE_BYTES) == 0);
        CHECK(page_equals(store, id_at(page), model[page]));
        CHECK(page_equals(store, id_at(page), zeros) == !memcmp(model[page], zeros, PAGE_BYTES));
    }
}

static void check_beside_eviction(void (*check)(void))
{
    pthread_t thread;
    is_evicting = true;
    CHECK(thread_start(&thread, evict, NULL) == 0);
    check();
    is_evicting = false;
    pthread_join(thread, NULL);
}

/* Some pages are then used again and not written, within blocks that were offered. */
static void run_round(int round)
{
    for (size_t page = 0; page < PAGES; page++)
        renew(page);
    CHECK(dump_directly(store, visit_map, &map, &(uint64_t){0}) == 0);
    pages_offer(store, OFFER_NEW);
    for (size_t page = 0; page < PAGES / 3; page += 7)
        renew(page);
    pages_offer(store, round % 3 ? OFFER_AGAIN : OFFER_AND_EVICT);
    check_beside_eviction(round % 2 ? check_each : check_transfer);
    check_transfer();
}

int main(int count, char **arguments)
{
    CHECK(count == 2);
    store = store_new(open_dir(AT_FDCWD, arguments[1]));
    CHECK(store_open(store, -1) == 0);
    srandom(1);
    for (int round = 0; round < ROUNDS; round++)
        run_round(round);
    return 0;
}
