/* epoll. An entry is keyed by its descriptor's number, so the holder itself adds each again. */
#include <linux/kcmp.h>
#include <sys/epoll.h>

#include "base/io.h"
#include "proc/fd/table.h"

struct entry {
    int32_t fd;
    int32_t via;     /* the number that its file has now */
    int32_t flags;   /* of another file that has its number, or -1 */
    uint32_t events; /* not a struct epoll_event, which has padding on arm64 */
    uint64_t data;
};

static bool epoll_matches(const struct description *description)
{
    return strcmp(description->path, "anon_inode:[eventpoll]") == 0;
}

/* An entry outlives its number if the file is open under another. */
static int locate(const struct fd_context *context, const struct fd_table *table,
                  const struct description *description, struct entry *entry)
{
    pid_t pid = description->holder->host;
    struct kcmp_epoll_slot which = {(uint32_t)description->fd, (uint32_t)entry->fd, 0};
    entry->via = entry->fd;
    entry->flags = -1;
    if (syscall(SYS_kcmp, pid, pid, KCMP_EPOLL_TFD, entry->fd, &which) == 0) {
        which.toff++;
        if (syscall(SYS_kcmp, pid, pid, KCMP_EPOLL_TFD, entry->fd, &which) < 0)
            return 0;
    }
    const struct entry *earlier = (const void *)description->state.at;
    which.toff = 0;
    for (size_t i = 0; i < description->state.count / sizeof *entry; i++)
        which.toff += earlier[i].fd == entry->fd;
    size_t holder = 0;
    while (context->processes->all.at[holder] != description->holder)
        holder++;
    entry->via = -1;
    vec_each(slot, &table->slots.at[holder]) {
        if (slot->fd == entry->fd)
            entry->flags = slot->close_on_exec ? O_CLOEXEC : 0;
        if (entry->via != entry->fd &&
            syscall(SYS_kcmp, pid, pid, KCMP_EPOLL_TFD, slot->fd, &which) == 0)
            entry->via = slot->fd;
    }
    return entry->via < 0 ? fail(-EAGAIN, "it watches a descriptor %d that was closed", entry->fd)
                          : 0;
}

/* tfd:        5 events:       1d data: ffffffffffffffff  pos:0 ino:61af sdev:7 */
static int read_entries(const struct fd_context *context, const struct fd_table *table,
                        struct description *description)
{

    for (char *at = description->info; (at = strstr(at, "\ntfd:"));) {
        struct entry entry = {.fd = (int)strtol(at + strlen("\ntfd:"), &at, 10)};
        entry.events = (uint32_t)strtoul(at + strlen(" events:"), &at, 16);
        entry.data = strtoull(at + strlen(" data:"), &at, 16);
        TRY(locate(context, table, description, &entry));
        buffer_add(&description->state, &entry, sizeof entry);
    }
    return 0;
}

static int epoll_capture(const struct fd_context *context, struct fd_table *table,
                         struct description *description)
{
    return read_entries(context, table, description);
}

static int by_bytes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct entry));
}

/* The kernel lists entries by their files' addresses. */
static bool epoll_equal(const struct fd_context *context, const struct fd_table *table,
                        const struct description *saved, struct description *live)
{
    size_t size = saved->state.count, count = size / sizeof(struct entry);
    if (read_entries(context, table, live) < 0 || live->state.count != size)
        return false;
    auto_free struct entry *entries = copy_bytes(saved->state.at, size);
    for (size_t i = 0; i < count; i++)
        if (entries[i].via != entries[i].fd || entries[i].events & EPOLLEXCLUSIVE)
            return false;
    if (!count)
        return true;
    qsort(entries, count, sizeof *entries, by_bytes);
    qsort(live->state.at, count, sizeof *entries, by_bytes);
    return memcmp(entries, live->state.at, size) == 0;
}

static int epoll_make(const struct fd_context *context, const struct fd_table *table,
                      const struct description *description)
{
    (void)context, (void)table, (void)description;
    int fd = epoll_create1(EPOLL_CLOEXEC);
    return fd < 0 ? fail_errno("make it") : fd;
}

static remote_address plan_event(struct plan *plan, const struct entry *entry)
{
    struct epoll_event event = {entry->events, {.u64 = entry->data}};
    return plan_data(plan, &event, sizeof event);
}

static void plan_entry(struct plan *plan, int epoll, const struct entry *entry)
{
    bool moved = entry->via != entry->fd, taken = moved && entry->flags >= 0;
    remote_address event = plan_event(plan, entry);
    if (taken)
        plan_add_with(plan, CALL_KEEP, dup, entry->fd);
    if (moved)
        plan_add(plan, dup3, entry->via, entry->fd, 0);
    plan_add_with(plan, taken && epoll == entry->fd ? CALL_USE(0) : 0, epoll_ctl, epoll,
                  EPOLL_CTL_ADD, entry->fd, event);
    if (taken)
        plan_add_with(plan, CALL_USE(0), dup3, 0, entry->fd, entry->flags);
    if (moved)
        plan_add_with(plan, taken ? CALL_USE(0) : 0, close, entry->fd);
}

/* An edge that was waiting at the checkpoint may have been taken since. */
static void plan_new_edge(struct plan *plan, int epoll, const struct entry *entry)
{
    remote_address event = plan_event(plan, entry);
    plan_add(plan, epoll_ctl, epoll, EPOLL_CTL_MOD, entry->fd, event);
}

static void epoll_plan(struct plan *plan, const struct description *description, bool is_kept)
{
    const struct entry *entries = (const void *)description->state.at;
    for (size_t i = 0; i < description->state.count / sizeof *entries; i++) {
        if (!is_kept)
            plan_entry(plan, description->fd, &entries[i]);
        else if (entries[i].events & EPOLLET)
            plan_new_edge(plan, description->fd, &entries[i]);
    }
}

void epoll_plan_renewal(struct plan *plan, const struct fd_table *table, size_t process, int index)
{
    const slot_list *slots = &table->slots.at[process];
    vec_each(holding, slots) {
        const struct description *epoll = &table->descriptions.at[holding->description];
        const struct entry *entries = (const void *)epoll->state.at;
        if (epoll->kind != &epoll_kind || epoll->fd != holding->fd)
            continue;
        for (size_t i = 0; i < epoll->state.count / sizeof *entries; i++)
            vec_each(slot, slots)
                if (slot->description == index && slot->fd == entries[i].via)
                    plan_entry(plan, epoll->fd, &entries[i]);
    }
}

const struct fd_kind epoll_kind = {"an epoll", epoll_matches,      epoll_capture,
                                   epoll_make, .plan = epoll_plan, .equal = epoll_equal};
