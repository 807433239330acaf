/* Every wait of the library goes through here. On a thread's own stack each is the plain system
 * call. In a task, which is a fiber, it leaves what it waits for in a `struct waiter` and yields to
 * the caller's event loop. So one body of code makes both the blocking and the asynchronous calls.
 *
 * Cancelling a task is like a signal: wait_poll fails with EINTR, and the other waits go on, so
 * that a request is never left without its reply. A call that polls again has a short while to
 * finish, and after that wait_poll fails with ECANCELED. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The context of a task's fiber. Times are those of monotonic_ns, and 0 stands for never. */
struct waiter {
    const struct pollfd *fds;
    size_t count;
    int64_t deadline;
    int64_t resumed_at;
    bool is_cancelled;
    int64_t give_up_at; /* set once it has been interrupted */
};

/* Like ppoll, for `timeout` nanoseconds, or without end if that is negative. */
int wait_poll(struct pollfd *fds, size_t count, int64_t timeout);
/* From now on, wait_poll on this thread fails with ESHUTDOWN while this event is ready. */
void wait_end_on(struct pollfd event);
void wait_sleep(int64_t nanoseconds);
/* Like waitpid, for one child. */
pid_t wait_child(pid_t pid, int *status);
/* Like flock. */
int wait_lock(int fd, int kind);

/* For a system call that would block. In a task it is made with `flag`, such as MSG_DONTWAIT. */
int wait_flag(int flag);
/* After it has failed: whether to make it again, as after a signal. A task first waits for
 * `events`, or with none for a moment. */
bool wait_to_retry(int fd, short events);
