/* epoll. An entry is keyed by its descriptor's number, so the holder itself adds each again. */
#include <linux/kcmp.h>
#include <sys/epoll.h>

#include "base/io.h"
#include "proc/fd/table.h"

struct entry {
    int fd;
    struct epoll_event event;
};

static bool epoll_claims(const struct description *description)
{
    return strcmp(description->path, "anon_inode:[eventpoll]") == 0;
}

/* tfd:        5 events:       1d data: ffffffffffffffff  pos:0 ino:61af sdev:7 */
static int epoll_capture(const struct fd_context *context, struct fd_table *table,
                         struct description *description)
{
    (void)context, (void)table;
    pid_t pid = description->holder->host;
    for (char *at = description->info; (at = strstr(at, "\ntfd:"));) {
        struct entry entry = {.fd = (int)strtol(at + strlen("\ntfd:"), &at, 10)};
        entry.event.events = (uint32_t)strtoul(at + strlen(" events:"), &at, 16);
        entry.event.data.u64 = strtoull(at + strlen(" data:"), &at, 16);
        struct kcmp_epoll_slot slot = {(uint32_t)description->fd, (uint32_t)entry.fd, 0};
        if (syscall(SYS_kcmp, pid, pid, KCMP_EPOLL_TFD, entry.fd, &slot) != 0)
            return fail(-EAGAIN, "it watches a descriptor %d that was closed", entry.fd);
        buffer_add(&description->state, &entry, sizeof entry);
    }
    return 0;
}

static int epoll_make(const struct fd_context *context, const struct fd_table *table,
                      const struct description *description)
{
    (void)context, (void)table, (void)description;
    int fd = epoll_create1(EPOLL_CLOEXEC);
    return fd < 0 ? fail_errno("make it") : fd;
}

static void epoll_plan(struct plan *plan, const struct description *description)
{
    const struct entry *entries = (const void *)description->state.at;
    for (size_t i = 0; i < description->state.count / sizeof *entries; i++) {
        remote_address event = plan_data(plan, &entries[i].event, sizeof entries[i].event);
        plan_add(plan, epoll_ctl, description->fd, EPOLL_CTL_ADD, entries[i].fd, event);
    }
}

const struct fd_kind epoll_kind = {"an epoll", epoll_claims, epoll_capture, epoll_make,
                                   .plan = epoll_plan};
