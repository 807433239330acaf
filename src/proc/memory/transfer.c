#include "proc/memory/transfer.h"

#include <sys/uio.h>

#include "base/io.h"
#include "base/worker.h"

/* A list of this many pages is worth starting a thread for. */
enum { LONG_LIST = 2048 };

/* What is left of a list, or of one thread's half. */
struct transfer {
    const struct store *store;
    pid_t pid;
    bool writes;
    const struct page_at *next, *end;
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

/* Stops at the first page whose protection is in the way. */
static void *move_unprotected(void *context)
{
    struct transfer *transfer = context;
    for (const struct page_at *page = transfer->next;
         page == transfer->next && page < transfer->end;) {
        struct iovec local[IOV_MAX], remote[IOV_MAX];
        size_t locals = 0, remotes = 0;
        for (; page < transfer->end && page - transfer->next < IOV_MAX; page++) {
            add_span(local, &locals, page_bytes(transfer->store, page->id));
            add_span(remote, &remotes, (void *)page->address);
        }
        ssize_t moved = (transfer->writes ? process_vm_writev : process_vm_readv)(
            transfer->pid, local, locals, remote, remotes, 0);
        transfer->next += moved > 0 ? (size_t)moved / PAGE_BYTES : 0;
    }
    return NULL;
}

/* Only /proc/PID/mem gets past a page's protection, and on some kernels only for the tracer. */
static int move_all(struct transfer *transfer, int bytes)
{
    for (move_unprotected(transfer); transfer->next < transfer->end; move_unprotected(transfer)) {
        const struct page_at *page = transfer->next++;
        void *local = page_bytes(transfer->store, page->id);
        ssize_t moved = transfer->writes ? pwrite(bytes, local, PAGE_BYTES, (off_t)page->address)
                                         : pread(bytes, local, PAGE_BYTES, (off_t)page->address);
        if (moved != PAGE_BYTES)
            return fail(-EFAULT, "cannot %s its page at %#lx", transfer->writes ? "write" : "read",
                        page->address);
    }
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
            add_span(local, &locals, page_bytes(store, list->at[end++].id));
        if (preadv(bytes, local, (int)locals, (off_t)start) !=
            (ssize_t)((end - first) * PAGE_BYTES))
            return fail(-EFAULT, "cannot read its pages at %#lx", start);
    }
    return 0;
}
