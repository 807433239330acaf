#include "base/wait.h"

#include <sys/file.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/fiber.h"
#include "base/io.h"

/* How long a task runs on while its descriptors are ready, before the others get a turn. */
#define TURN_NS 1000000LL
/* Between two tries of what cannot be polled. */
#define RETRY_NS 2000000LL
/* How long a cancelled call may go on, such as the writing of a file. */
#define GRACE_NS 2000000000LL

/* It may come back early. */
static void suspend(const struct pollfd *fds, size_t count, int64_t deadline)
{
    struct waiter *waiter = fiber_context();
    waiter->fds = fds;
    waiter->count = count;
    waiter->deadline = deadline;
    fiber_yield();
}

/* Returns the errno with which a poll now fails, or 0. */
static int interruption(struct waiter *waiter)
{
    if (!waiter->is_cancelled)
        return 0;
    if (waiter->give_up_at)
        return monotonic_ns() < waiter->give_up_at ? 0 : ECANCELED;
    waiter->give_up_at = monotonic_ns() + GRACE_NS;
    return EINTR;
}

static int poll_in_task(struct waiter *waiter, struct pollfd *fds, size_t count, int64_t timeout)
{
    int64_t now = monotonic_ns(), deadline = timeout < 0 ? 0 : now + timeout;
    if (now - waiter->resumed_at > TURN_NS)
        suspend(NULL, 0, now);
    for (;;) {
        if ((errno = interruption(waiter)))
            return -1;
        int ready = (int)TEMP_FAILURE_RETRY(poll(fds, count, 0));
        if (ready || (deadline && monotonic_ns() >= deadline))
            return ready;
        suspend(fds, count, earlier_deadline(deadline, waiter->give_up_at));
    }
}

static _Thread_local struct pollfd ending = {.fd = -1};

void wait_end_on(struct pollfd event)
{
    ending = event;
}

static int poll_or_end(struct pollfd *fds, size_t count, const struct timespec *limit)
{
    struct pollfd all[count + 1];
    for (size_t i = 0; i <= count; i++)
        all[i] = i < count ? fds[i] : ending;
    int ready = ppoll(all, count + 1, limit, NULL);
    for (size_t i = 0; i < count; i++)
        fds[i] = all[i];
    return ready > 0 && all[count].revents ? (errno = ESHUTDOWN, -1) : ready;
}

int wait_poll(struct pollfd *fds, size_t count, int64_t timeout)
{
    struct waiter *waiter = fiber_context();
    if (waiter)
        return poll_in_task(waiter, fds, count, timeout);
    struct timespec limit = {timeout / 1000000000, timeout % 1000000000};
    return ending.fd < 0 ? ppoll(fds, count, timeout < 0 ? NULL : &limit, NULL)
                         : poll_or_end(fds, count, timeout < 0 ? NULL : &limit);
}

void wait_sleep(int64_t nanoseconds)
{
    for (int64_t end = monotonic_ns() + nanoseconds, left; (left = end - monotonic_ns()) > 0;)
        if (fiber_context())
            suspend(NULL, 0, end);
        else
            wait_poll(NULL, 0, left);
}

int wait_flag(int flag)
{
    return fiber_context() ? flag : 0;
}

bool wait_to_retry(int fd, short events)
{
    if (errno != EAGAIN || !fiber_context())
        return errno == EINTR;
    if (fd >= 0 && events)
        suspend(&(struct pollfd){.fd = fd, .events = events}, 1, 0);
    else
        wait_sleep(RETRY_NS);
    return true;
}

pid_t wait_child(pid_t pid, int *status)
{
    auto_fd int handle = fiber_context() ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
    for (;;) {
        pid_t ended = waitpid(pid, status, wait_flag(WNOHANG));
        if (ended == 0)
            errno = EAGAIN;
        if (ended > 0 || !wait_to_retry(handle, POLLIN))
            return ended;
    }
}

int wait_lock(int fd, int kind)
{
    while (flock(fd, kind | wait_flag(LOCK_NB)) < 0)
        if (!wait_to_retry(fd, 0))
            return -1;
    return 0;
}
