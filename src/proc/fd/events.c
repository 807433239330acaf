/* eventfd, timerfd and signalfd, which their fdinfo describes in full. */
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

#include "base/io.h"
#include "proc/fd/table.h"

#define SET_TICKS _IOW('T', 0, uint64_t)

static uint64_t number(const struct description *description, const char *key, int base)
{
    return strtoull(description_field(description, key), NULL, base);
}

static bool eventfd_matches(const struct description *description)
{
    return strcmp(description->path, "anon_inode:[eventfd]") == 0;
}

static int eventfd_make(const struct fd_context *context, const struct fd_table *table,
                        const struct description *description)
{
    (void)context, (void)table;
    auto_fd int fd = eventfd(
        0, EFD_CLOEXEC | (number(description, "eventfd-semaphore:", 10) ? EFD_SEMAPHORE : 0));
    if (fd < 0 || eventfd_write(fd, number(description, "eventfd-count:", 16)) < 0)
        return fail_errno("make it");
    return take_fd(&fd);
}

static bool timerfd_matches(const struct description *description)
{
    return strcmp(description->path, "anon_inode:[timerfd]") == 0;
}

/* "(seconds, nanoseconds)" */
static struct timespec span(const struct description *description, const char *key)
{
    char *at;
    time_t seconds = strtoll(description_field(description, key), &at, 10);
    return (struct timespec){seconds, *at ? strtol(at + 1, NULL, 10) : 0};
}

/* A timer goes on with the time that it had left. Setting it also clears its ticks. */
static int timerfd_set(const struct description *description, int fd)
{
    struct itimerspec timer = {span(description, "it_interval: ("),
                               span(description, "it_value: (")};
    uint64_t ticks = number(description, "ticks:", 10);
    /* The kernel winds a periodic timer up again only when its ticks are read. */
    if (!timer.it_value.tv_sec && !timer.it_value.tv_nsec && ticks)
        timer.it_value = timer.it_interval;
    if (timerfd_settime(fd, 0, &timer, NULL) < 0 || (ticks && ioctl(fd, SET_TICKS, &ticks) < 0))
        return fail_errno("set a timer");
    return 0;
}

static int timerfd_make(const struct fd_context *context, const struct fd_table *table,
                        const struct description *description)
{
    (void)context, (void)table;
    auto_fd int fd = timerfd_create((int)number(description, "clockid:", 10), TFD_CLOEXEC);
    if (fd < 0)
        return fail_errno("make it");
    TRY(timerfd_set(description, fd));
    return take_fd(&fd);
}

static bool signalfd_matches(const struct description *description)
{
    return strcmp(description->path, "anon_inode:[signalfd]") == 0;
}

static int signalfd_make(const struct fd_context *context, const struct fd_table *table,
                         const struct description *description)
{
    (void)context, (void)table;
    uint64_t mask = number(description, "sigmask:", 16);
    int fd = (int)syscall(SYS_signalfd4, -1, &mask, sizeof mask, SFD_CLOEXEC);
    return fd < 0 ? fail_errno("make it") : fd;
}

/* A key that a kind lacks reads as 0 on both sides. */
static bool same_fields(const struct fd_context *context, const struct fd_table *table,
                        const struct description *saved, struct description *live)
{
    static const char *const keys[] = {
        "eventfd-count:", "eventfd-semaphore:", "sigmask:", "clockid:"};
    (void)context, (void)table;
    for (size_t i = 0; i < COUNT(keys); i++)
        if (number(saved, keys[i], 16) != number(live, keys[i], 16))
            return false;
    return true;
}

const struct fd_kind eventfd_kind = {"an eventfd", eventfd_matches, .create = eventfd_make,
                                     .equal = same_fields};
const struct fd_kind timerfd_kind = {"a timerfd", timerfd_matches, .create = timerfd_make,
                                     .equal = same_fields, .rewind = timerfd_set};
const struct fd_kind signalfd_kind = {"a signalfd", signalfd_matches, .create = signalfd_make,
                                      .equal = same_fields};
