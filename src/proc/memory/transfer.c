#include "proc/memory/transfer.h"

#include <sys/uio.h>

#include "base/io.h"
#include "base/worker.h"
#include "store/packs.h"

/* A list of this many pages is worth starting a thread for. */
enum { LONG_LIST = 2048 };
/* Evicted pages pass through a buffer that stays in the processor's cache. */
enum { EVICTED_AT_ONCE = 32 };

/* What is left of a list, or of one thread's half. */
struct transfer {
    const struct store *store;
    pid_t pid;
    bool writes;
    const struct page_at *next, *end;
    bool has_met_evicted;
};

int page_list_add(void *list, uint64_t address, page_id id)
{
    vec_push((page_list *)list, (struct page_at){address, id});
    return 0;
}

static void add_span(struct iovec *spans, size_t *count, void *start)
{
    struct iovec *last = *count ? &spans[*count - 1] : NULL;
    if (last && (char *)last->iov_base + last->iov_len == start)
        last->iov_len += PAGE_BYTES;
    else
        spans[(*count)++] = (struct iovec){start, PAGE_BYTES};
}

struct spans {
    struct iovec local[IOV_MAX], remote[IOV_MAX];
    size_t locals, remotes, pages;
};

static void add_page(struct spans *spans, const struct page_at *page, void *bytes)
{
    add_span(spans->local, &spans->locals, bytes);
    add_span(spans->remote, &spans->remotes, (void *)page->address);
    spans->pages++;
}

/* Returns how many pages it moved. */
static size_t move_spans(const struct transfer *transfer, const struct spans *spans)
{
    if (!spans->pages)
        return 0;
    ssize_t moved = (transfer->writes ? process_vm_writev : process_vm_readv)(
        transfer->pid, spans->local, spans->locals, spans->remote, spans->remotes, 0);
    return moved > 0 ? (size_t)moved / PAGE_BYTES : 0;
}

/* How many of the next pages, up to `most`, are in the arena or are not. */
static size_t count_run(const struct transfer *transfer, size_t most, bool in_arena)
{
    size_t count = 0;
    while (count < most && transfer->next + count < transfer->end &&
           page_is_in_arena(transfer->store, transfer->next[count].id) == in_arena)
        count++;
    return count;
}

/* A page that turns out to be evicted does not count as moved. Looking beforehand too costs a miss
 * of the processor's cache for each, and so waits until one has been met. */
static size_t move_from_arena(const struct transfer *transfer)
{
    size_t left = (size_t)(transfer->end - transfer->next), count = left < IOV_MAX ? left : IOV_MAX;
    count = transfer->has_met_evicted ? count_run(transfer, count, true) : count;
    struct spans spans;
    spans.locals = spans.remotes = spans.pages = 0;
    for (const struct page_at *page = transfer->next; page < transfer->next + count; page++)
        add_page(&spans, page, page_buffer(transfer->store, page->id));
    return count_run(transfer, move_spans(transfer, &spans), true);
}

static size_t move_from_packs(struct transfer *transfer)
{
    size_t count = count_run(transfer, EVICTED_AT_ONCE, false);
    transfer->has_met_evicted |= count > 0;
    uint64_t places[EVICTED_AT_ONCE];
    struct page_record records[EVICTED_AT_ONCE];
    for (size_t i = 0; i < count; i++)
        places[i] = *page_place(transfer->store, transfer->next[i].id);
    struct spans spans;
    spans.locals = spans.remotes = spans.pages = 0;
    for (int i = 0, sound = records_read_pages(transfer->store, places, count, records); i < sound;
         i++)
        add_page(&spans, &transfer->next[i], records[i].bytes);
    return move_spans(transfer, &spans);
}

/* Stops at the first page whose protection is in the way, or that cannot be read. */
static void *move_unprotected(void *context)
{
    struct transfer *transfer = context;
    for (size_t moved = 1; moved && transfer->next < transfer->end; transfer->next += moved) {
        moved = move_from_arena(transfer);
        moved = moved ? moved : move_from_packs(transfer);
    }
    return NULL;
}

/* Only /proc/PID/mem gets past a page's protection, and on some kernels only for the tracer. */
static int move_protected(const struct transfer *transfer, int bytes, const struct page_at *page)
{
    char copy[PAGE_BYTES];
    TRY(transfer->writes ? page_read(transfer->store, page->id, copy) : 0);
    ssize_t moved = transfer->writes ? pwrite(bytes, copy, PAGE_BYTES, (off_t)page->address)
                                     : pread(bytes, page_buffer(transfer->store, page->id),
                                             PAGE_BYTES, (off_t)page->address);
    return moved == PAGE_BYTES ? 0
                               : fail(-EFAULT, "cannot %s its page at %#lx",
                                      transfer->writes ? "write" : "read", page->address);
}

static int move_all(struct transfer *transfer, int bytes)
{
    for (move_unprotected(transfer); transfer->next < transfer->end; move_unprotected(transfer))
        TRY(move_protected(transfer, bytes, transfer->next++));
    return 0;
}

static int move_list(struct transfer first, int bytes, const page_list *list)
{
    if (!list->count)
        return 0;
    first.next = list->at;
    first.end = list->at + list->count;
    if (list->count < LONG_LIST)
        return move_all(&first, bytes);
    struct transfer second = first;
    first.end = second.next = list->at + list->count / 2;
    pthread_t thread;
    bool has_thread = thread_start(&thread, move_unprotected, &second) == 0;
    int result = move_all(&first, bytes);
    if (has_thread)
        pthread_join(thread, NULL);
    return result < 0 ? result : move_all(&second, bytes);
}

int pages_write(const struct store *store, pid_t pid, int bytes, const page_list *list)
{
    return move_list((struct transfer){store, pid, .writes = true}, bytes, list);
}

int pages_read(const struct store *store, pid_t pid, int bytes, const page_list *list)
{
    return move_list((struct transfer){store, pid, .writes = false}, bytes, list);
}

int pages_read_sharing(const struct store *store, int bytes, const page_list *list)
{
    for (size_t first = 0, end = 0; first < list->count; first = end) {
        struct iovec local[IOV_MAX];
        size_t locals = 0;
        remote_address start = list->at[first].address;
        while (end < list->count && end - first < IOV_MAX &&
               list->at[end].address == start + (end - first) * PAGE_BYTES)
            add_span(local, &locals, page_buffer(store, list->at[end++].id));
        if (preadv(bytes, local, (int)locals, (off_t)start) !=
            (ssize_t)((end - first) * PAGE_BYTES))
            return fail(-EFAULT, "cannot read its pages at %#lx", start);
    }
    return 0;
}
