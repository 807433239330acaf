#include "proc/ptrace/interrupted.h"

#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/sysmacros.h>
#include <termios.h>

#include "base/io.h"
#include "proc/fd/socket/socket.h"

#define SECOND 1000000000LL
#define MILLISECOND 1000000LL
enum { MOVED_MAX = 0x7ffff000 }; /* by one call */
enum { NO = -1 };

/* The calls that return a part of their work when they are stopped, and those that fail then on a
 * socket with a timeout. The numbers are indexes of arguments. */
static const struct transfer {
    uint64_t number;
    enum { WAITS, BYTES, VECTOR, MESSAGE, MESSAGES, FROM_FILE, RANDOM } shape;
    short events;
    int size, flags;
} transfers[] = {
    {SYS_write, BYTES, POLLOUT, 2, NO},        {SYS_writev, VECTOR, POLLOUT, 2, NO},
    {SYS_pwritev2, VECTOR, POLLOUT, 2, NO},    {SYS_sendto, BYTES, POLLOUT, 2, 3},
    {SYS_sendmsg, MESSAGE, POLLOUT, NO, 2},    {SYS_sendmmsg, MESSAGES, POLLOUT, 2, 3},
    {SYS_sendfile, FROM_FILE, POLLOUT, 3, NO}, {SYS_copy_file_range, FROM_FILE, POLLIN, 4, NO},
    {SYS_read, BYTES, POLLIN, 2, NO},          {SYS_pread64, BYTES, POLLIN, 2, NO},
    {SYS_readv, VECTOR, POLLIN, 2, NO},        {SYS_preadv2, VECTOR, POLLIN, 2, NO},
    {SYS_recvfrom, BYTES, POLLIN, 2, 3},       {SYS_recvmsg, MESSAGE, POLLIN, NO, 2},
    {SYS_recvmmsg, MESSAGES, POLLIN, 2, 3},    {SYS_getrandom, RANDOM, POLLIN, 1, NO},
    {SYS_accept, WAITS, POLLIN, NO, NO},       {SYS_accept4, WAITS, POLLIN, NO, NO},
    {SYS_connect, WAITS, POLLOUT, NO, NO},
};

/* The calls that take a timeout. The kernel writes what is left of some back; the others would
 * start over with all of it. */
static const struct timed {
    uint64_t number;
    int argument;
    enum { IN_MILLISECONDS, IN_TIMESPEC, LEFT_IN_TIMESPEC, LEFT_IN_TIMEVAL } form;
} timed_calls[] = {
    {SYS_epoll_pwait, 3, IN_MILLISECONDS},
    {SYS_epoll_pwait2, 3, IN_TIMESPEC},
    {SYS_semtimedop, 3, IN_TIMESPEC},
    {SYS_rt_sigtimedwait, 2, IN_TIMESPEC},
    {SYS_io_getevents, 4, IN_TIMESPEC},
    {SYS_io_pgetevents, 4, IN_TIMESPEC},
    {SYS_ppoll, 2, LEFT_IN_TIMESPEC},
    {SYS_pselect6, 4, LEFT_IN_TIMESPEC},
    IF_OLD_CALLS({SYS_epoll_wait, 3, IN_MILLISECONDS}, {SYS_select, 4, LEFT_IN_TIMEVAL})};

/* One call, on its way to being continued. */
struct mending {
    const struct process *process;
    const struct task *task;
    struct call call;
    remote_address at;
    struct continuation rest;
};

#define THEIRS(mending, member) ((mending)->at + offsetof(struct continuation, member))

static const struct transfer *transfer_of(const struct call *call)
{
    for (size_t i = 0; i < COUNT(transfers); i++)
        if (transfers[i].number == call->number)
            return &transfers[i];
    return NULL;
}

/* NULL also for one that was given no timeout. */
static const struct timed *timed_of(const struct call *call)
{
    for (const struct timed *each = timed_calls; each < timed_calls + COUNT(timed_calls); each++) {
        uint64_t timeout = call->arguments[each->argument];
        if (each->number == call->number)
            return (each->form == IN_MILLISECONDS ? (int)timeout > 0 : timeout) ? each : NULL;
    }
    return NULL;
}

static bool gets_events(const struct call *call)
{
    return call->number == SYS_io_getevents || call->number == SYS_io_pgetevents;
}

static int64_t nanoseconds(int64_t seconds, int64_t fraction)
{
    return seconds < INT32_MAX ? seconds * SECOND + fraction : INT32_MAX * SECOND;
}

/* Returns the time left. */
static int64_t start_timeout(struct mending *mending, int64_t timeout)
{
    struct continuation *rest = &mending->rest;
    if (!rest->deadline)
        rest->deadline = mending->task->asleep_since + timeout;
    int64_t left = rest->deadline - monotonic_ns();
    left = left < 0 ? 0 : left < timeout ? left : timeout;
    rest->left = (struct timespec){left / SECOND, left % SECOND};
    return left;
}

static bool shorten_timeout(struct mending *mending, const struct timed *timed)
{
    uint64_t *argument = &mending->rest.steps->arguments[timed->argument];
    struct timespec given;
    if (timed->form == IN_MILLISECONDS) {
        int64_t left = start_timeout(mending, (int)*argument * MILLISECOND);
        *argument = (uint64_t)((left + MILLISECOND - 1) / MILLISECOND);
        return true;
    }
    if (timed->form != IN_TIMESPEC || !task_read(mending->task, *argument, &given, sizeof given))
        return false;
    start_timeout(mending, nanoseconds(given.tv_sec, given.tv_nsec));
    *argument = THEIRS(mending, left);
    return true;
}

static bool get_other_events(struct mending *mending)
{
    enum { LEAST = 1, MOST, EVENTS, EVENT_SIZE = 32 };
    uint64_t *arguments = mending->rest.steps->arguments, done = (uint64_t)mending->rest.done;
    if (done >= arguments[LEAST])
        return false;
    arguments[LEAST] -= done;
    arguments[MOST] -= done;
    arguments[EVENTS] += done * EVENT_SIZE;
    return true;
}

/* How many bytes the call would have waited for: all that it asks for, or some least number. */
static uint64_t bytes_awaited(const struct transfer *transfer, int fd, uint64_t flags)
{
    enum { MEMORY_DEVICES = 1 }; /* /dev/zero and /dev/urandom */
    struct stat status;
    struct termios modes;
    if (fstat(fd, &status) < 0)
        return 0;
    if (S_ISCHR(status.st_mode) && major(status.st_rdev) == MEMORY_DEVICES)
        return MOVED_MAX;
    if (flags & (MSG_DONTWAIT | MSG_PEEK | MSG_OOB) || fcntl(fd, F_GETFL) & O_NONBLOCK)
        return 0;
    if (S_ISSOCK(status.st_mode) && socket_number(fd, SOL_SOCKET, SO_TYPE) != SOCK_STREAM)
        return 0;
    if (transfer->events == POLLOUT)
        return S_ISREG(status.st_mode) ? 0 : MOVED_MAX;
    if (S_ISSOCK(status.st_mode))
        return flags & MSG_WAITALL ? MOVED_MAX
                                   : (uint64_t)socket_number(fd, SOL_SOCKET, SO_RCVLOWAT);
    bool counts = tcgetattr(fd, &modes) == 0 && !(modes.c_lflag & ICANON) && !modes.c_cc[VTIME];
    return counts ? modes.c_cc[VMIN] : 0;
}

/* The first step moves the rest of one buffer. */
static void move_piece(struct mending *mending, const struct transfer *transfer, uint64_t address,
                       uint64_t size)
{
    const uint64_t *given = mending->call.arguments;
    bool writes = transfer->events == POLLOUT;
    struct call_step *step = mending->rest.steps;
    *step =
        (struct call_step){writes ? SYS_write : SYS_read, {given[0], address, size}, (int64_t)size};
    if (transfer->flags != NO) {
        step->number = writes ? SYS_sendto : SYS_recvfrom;
        step->arguments[3] = given[transfer->flags];
    }
}

/* The second moves the buffers that follow it. */
static void move_pieces(struct mending *mending, const struct transfer *transfer,
                        remote_address pieces, uint64_t count)
{
    const uint64_t *given = mending->call.arguments;
    struct continuation *rest = &mending->rest;
    rest->rest = (struct msghdr){.msg_iov = (void *)pieces, .msg_iovlen = count};
    rest->steps[1] =
        transfer->shape == MESSAGE
            ? (struct call_step){transfer->number, {given[0], THEIRS(mending, rest), given[2]}, -1}
            : (struct call_step){transfer->events == POLLOUT ? SYS_writev : SYS_readv,
                                 {given[0], pieces, count},
                                 -1};
}

static bool move_vector(struct mending *mending, const struct transfer *transfer,
                        remote_address address, uint64_t count, uint64_t awaited)
{
    static struct iovec pieces[IOV_MAX];
    uint64_t skip = (uint64_t)mending->rest.done, missing = awaited - skip, first = 0;
    if (count > IOV_MAX || !task_read(mending->task, address, pieces, count * sizeof *pieces))
        return false;
    while (first < count && skip >= pieces[first].iov_len)
        skip -= pieces[first++].iov_len;
    if (first == count)
        return false;
    uint64_t size = pieces[first].iov_len - skip;
    move_piece(mending, transfer, (uintptr_t)pieces[first].iov_base + skip,
               size < missing ? size : missing);
    while (++first < count && !pieces[first].iov_len)
        ;
    if (first < count && size < missing)
        move_pieces(mending, transfer, address + first * sizeof *pieces, count - first);
    return true;
}

static bool move_bytes(struct mending *mending, const struct transfer *transfer, uint64_t awaited)
{
    const uint64_t *given = mending->call.arguments;
    uint64_t done = (uint64_t)mending->rest.done;
    struct msghdr message;
    if (done >= awaited)
        return false;
    if (transfer->shape == VECTOR)
        return move_vector(mending, transfer, given[1], given[2], awaited);
    /* A unix socket stops by itself after descriptors. */
    if (transfer->shape == MESSAGE)
        return task_read(mending->task, given[1], &message, sizeof message) &&
               (transfer->events == POLLOUT || !message.msg_controllen) &&
               move_vector(mending, transfer, (uintptr_t)message.msg_iov, message.msg_iovlen,
                           awaited);
    uint64_t size = given[2] < awaited ? given[2] : awaited;
    move_piece(mending, transfer, given[1] + done, size - done);
    return done < size;
}

/* The same call for less, and further on in an array of items of this size, if it has one. */
static bool repeat_for_rest(struct mending *mending, int size, size_t item, uint64_t most)
{
    uint64_t *arguments = mending->rest.steps->arguments, done = (uint64_t)mending->rest.done;
    uint64_t whole = arguments[size] < most ? arguments[size] : most;
    arguments[size - 1] += done * item;
    arguments[size] = whole - done;
    return done < whole;
}

/* Some kernels leave recvmmsg's interruption as the socket's error, for the next call to get. */
static bool move_messages(struct mending *mending, const struct transfer *transfer, int fd,
                          uint64_t flags)
{
    if (flags & (MSG_DONTWAIT | MSG_WAITFORONE) || fcntl(fd, F_GETFL) & O_NONBLOCK ||
        !repeat_for_rest(mending, transfer->size, sizeof(struct mmsghdr), IOV_MAX))
        return false;
    if (transfer->events == POLLOUT)
        return socket_number(fd, SOL_SOCKET, SO_TYPE) != SOCK_STREAM;
    struct timespec left = {1, 0};
    int error = socket_number(fd, SOL_SOCKET, SO_ERROR);
    task_read(mending->task, mending->call.arguments[4], &left, sizeof left);
    return (left.tv_sec || left.tv_nsec) &&
           (!error || error == EINTR || -error == RESTART_IF_ASKED);
}

static bool move_rest(struct mending *mending, const struct transfer *transfer, int fd)
{
    uint64_t flags = transfer->flags == NO ? 0 : mending->call.arguments[transfer->flags];
    struct stat status;
    if (transfer->shape == MESSAGES)
        return move_messages(mending, transfer, fd, flags);
    /* Into a pipe, these return what fits. */
    if (transfer->shape == FROM_FILE)
        return fstat(fd, &status) == 0 && !S_ISFIFO(status.st_mode) &&
               !(fcntl(fd, F_GETFL) & O_NONBLOCK) &&
               repeat_for_rest(mending, transfer->size, 0, MOVED_MAX);
    return move_bytes(mending, transfer, bytes_awaited(transfer, fd, flags));
}

/* A handler ends a call that has moved something, or has a timeout, even with SA_RESTART. It ends
 * a poll likewise, so each step waits in one. Returns whether the socket has a timeout. */
static bool wait_by_poll(struct mending *mending, const struct transfer *transfer, int fd)
{
    struct continuation *rest = &mending->rest;
    struct timeval timeout = {0};
    bool writes = transfer->events == POLLOUT, connects = transfer->number == SYS_connect;
    getsockopt(fd, SOL_SOCKET, writes ? SO_SNDTIMEO : SO_RCVTIMEO, &timeout,
               &(socklen_t){sizeof timeout});
    rest->ready = (struct pollfd){(int)mending->call.arguments[0], transfer->events, 0};
    /* The error is for the program's next call to find. */
    rest->last_events = !rest->done ? 0 : writes ? POLLERR | POLLHUP : POLLERR;
    rest->expired = connects ? -EINPROGRESS : -EAGAIN;
    if (!timeout.tv_sec && !timeout.tv_usec)
        return false;
    start_timeout(mending, nanoseconds(timeout.tv_sec, timeout.tv_usec * 1000));
    rest->limit = THEIRS(mending, left);
    return true;
}

static bool plan_transfer(struct mending *mending, const struct transfer *transfer)
{
    if (transfer->shape == RANDOM)
        return mending->rest.done && repeat_for_rest(mending, transfer->size, 1, MOVED_MAX);
    auto_fd int fd = pidfd_getfd(mending->process->pidfd, (int)mending->call.arguments[0], 0);
    if (fd < 0 || !mending->rest.done)
        return fd >= 0 && wait_by_poll(mending, transfer, fd);
    if (!move_rest(mending, transfer, fd))
        return false;
    /* A poll would wait for more than is missing, or for room that is not needed. */
    struct termios modes;
    bool has_mark = socket_number(fd, SOL_SOCKET, SO_RCVLOWAT) > 1 || tcgetattr(fd, &modes) == 0;
    if (transfer->shape != FROM_FILE && !(transfer->events == POLLIN && has_mark))
        wait_by_poll(mending, transfer, fd);
    return true;
}

static bool plan_rest(struct mending *mending)
{
    const struct call *call = &mending->call;
    const struct transfer *transfer = transfer_of(call);
    const struct timed *timed = timed_of(call);
    if (transfer)
        return plan_transfer(mending, transfer);
    if (call->result > 0 && !(gets_events(call) && get_other_events(mending)))
        return false;
    return timed ? shorten_timeout(mending, timed) : call->result > 0;
}

bool interrupted_may_time_out(uint64_t number)
{
    for (size_t i = 0; i < COUNT(timed_calls); i++)
        if (timed_calls[i].number == number)
            return timed_calls[i].form <= IN_TIMESPEC;
    return transfer_of(&(struct call){.number = number});
}

bool interrupted_may_continue(const struct task *task)
{
    struct call call;
    if (!arch_stopped_call(&task->regs, &call))
        return false;
    if (arch_is_continued(&task->regs))
        return call.result > 0 || arch_is_interruption(call.result);
    const struct transfer *transfer = transfer_of(&call);
    const struct timed *timed = timed_of(&call);
    if (call.result > 0)
        return gets_events(&call) || (transfer && transfer->shape != WAITS);
    return call.result == RESTART_UNLESS_HANDLED &&
           (transfer || (timed && timed->form <= IN_TIMESPEC));
}

bool interrupted_is_in_doubt(const struct task *task)
{
    return ARCH_FORGETS_CALLS && arch_is_in_doubt(&task->stop) &&
           (arch_call_result(&task->regs) < 0 || interrupted_may_continue(task));
}

void interrupted_settle(struct task *task)
{
    auto_plan struct plan plan = {0};
    remote_address answer = plan_data(&plan, NULL, sizeof(stack_t));
    plan_add(&plan, sigaltstack, 0, answer);
    if (ARCH_FORGETS_CALLS && plan_run(&plan, task) == 0)
        arch_settle_doubt(task->host, &task->regs, &task->stop, plan_local(&plan, answer));
}

void interrupted_continue(const struct process *process, struct task *task)
{
    registers regs = task->regs;
    struct mending mending = {process, task, .rest.ready.fd = -1};
    struct continuation earlier = {0};
    arch_stopped_call(&regs, &mending.call);
    if (arch_is_continued(&regs)) {
        if (!arch_leave_continuation(task->host, &regs, &earlier))
            return;
        arch_stopped_call(&regs, &mending.call);
    }
    const struct call *call = &mending.call;
    mending.at = continuation_address(&regs);
    mending.rest.deadline = earlier.deadline;
    mending.rest.done = call->result > 0 ? call->result : 0;
    mending.rest.steps[0] = (struct call_step){.number = call->number, .whole = -1};
    mending.rest.steps[1].number = NO_CALL;
    memcpy(mending.rest.steps->arguments, call->arguments, sizeof call->arguments);
    if (plan_rest(&mending))
        arch_enter_continuation(task->host, &regs, &mending.rest);
    task->altered |= memcmp(&regs, &task->regs, sizeof regs) != 0;
    task->regs = regs;
}

void interrupted_resume(const struct task *task)
{
    struct call call;
    int64_t left[2];
    if (!task->held_at || !arch_stopped_call(&task->regs, &call) ||
        call.result != RESTART_UNLESS_HANDLED || arch_is_continued(&task->regs))
        return;
    const struct timed *timed = timed_of(&call);
    if (!timed || timed->form < LEFT_IN_TIMESPEC ||
        !task_read(task, call.arguments[timed->argument], left, sizeof left) ||
        left[0] >= INT32_MAX)
        return;
    int64_t unit = timed->form == LEFT_IN_TIMEVAL ? 1000 : 1;
    int64_t rest = nanoseconds(left[0], left[1] * unit) - (monotonic_ns() - task->held_at);
    rest = rest > 0 ? rest + unit - 1 : 0;
    task_write(task, call.arguments[timed->argument],
               (int64_t[]){rest / SECOND, rest % SECOND / unit}, sizeof left);
}
