#include "proc/fd/socket.h"

#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <sys/xattr.h>

#include "base/io.h"

enum { BUFFER_LOCKS = 72, SEND_LOCKED = 1, RECEIVE_LOCKED = 2 }; /* SO_BUF_LOCK */

static const struct option {
    int level, name;
    bool before_bind;
    int lock; /* saved only if the program set it, since setting it ends the kernel's tuning */
} options[] = {
    {SOL_SOCKET, SO_REUSEPORT, true, 0},
    {IPPROTO_IPV6, IPV6_V6ONLY, true, 0},
    {SOL_SOCKET, SO_SNDBUF, true, SEND_LOCKED},
    {SOL_SOCKET, SO_RCVBUF, true, RECEIVE_LOCKED},
    {SOL_SOCKET, SO_REUSEADDR, false, 0},
    {SOL_SOCKET, SO_KEEPALIVE, false, 0},
    {SOL_SOCKET, SO_BROADCAST, false, 0},
    {SOL_SOCKET, SO_PASSCRED, false, 0},
    {SOL_SOCKET, SO_OOBINLINE, false, 0},
    {SOL_SOCKET, SO_RCVLOWAT, false, 0},
    {SOL_SOCKET, SO_LINGER, false, 0},
    {SOL_SOCKET, SO_RCVTIMEO, false, 0},
    {SOL_SOCKET, SO_SNDTIMEO, false, 0},
    {SOL_SOCKET, SO_TIMESTAMP, false, 0},
    {IPPROTO_TCP, TCP_NODELAY, false, 0},
    {IPPROTO_TCP, TCP_CORK, false, 0},
    {IPPROTO_TCP, TCP_KEEPIDLE, false, 0},
    {IPPROTO_TCP, TCP_KEEPINTVL, false, 0},
    {IPPROTO_TCP, TCP_KEEPCNT, false, 0},
    {IPPROTO_TCP, TCP_DEFER_ACCEPT, false, 0},
    {IPPROTO_TCP, TCP_USER_TIMEOUT, false, 0},
    {IPPROTO_IP, IP_TOS, false, 0},
    {IPPROTO_IP, IP_TTL, false, 0},
    {IPPROTO_IP, IP_PKTINFO, false, 0},
    {IPPROTO_IP, IP_RECVERR, false, 0},
    {IPPROTO_IPV6, IPV6_RECVPKTINFO, false, 0},
};
_Static_assert(COUNT(options) <= SOCKET_OPTIONS_MAX, "");

static int get_int(int fd, int name)
{
    int value = 0;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

int socket_family(const struct description *description)
{
    static const struct {
        const char *protocol;
        int family;
    } known[] = {{"UNIX", AF_UNIX},  {"UNIX-STREAM", AF_UNIX}, {"TCP", AF_INET},
                 {"TCPv6", AF_INET}, {"UDP", AF_INET},         {"UDPv6", AF_INET}};
    char protocol[32] = "";
    if (!S_ISSOCK(description->mode) || description->flags & O_PATH)
        return 0;
    getxattr(SHORT_TEXT("/proc/%d/fd/%d", description->holder->host, description->fd),
             "system.sockprotoname", protocol, sizeof protocol - 1);
    for (size_t i = 0; i < COUNT(known); i++)
        if (strcmp(protocol, known[i].protocol) == 0)
            return known[i].family;
    return 0;
}

static void get_address(int fd, struct address *address, bool remote)
{
    address->size = sizeof address->storage;
    if ((remote ? getpeername(fd, &address->any, &address->size)
                : getsockname(fd, &address->any, &address->size)) < 0)
        address->size = 0;
}

int socket_capture(struct description *description)
{
    int fd = description_borrow(description);
    TRY(fd);
    struct socket_state state = {.family = get_int(fd, SO_DOMAIN), .type = get_int(fd, SO_TYPE)};
    get_address(fd, &state.local, false);
    get_address(fd, &state.remote, true);
    int locks = get_int(fd, BUFFER_LOCKS);
    for (size_t i = 0; i < COUNT(options); i++) {
        const struct option *option = &options[i];
        socklen_t size = sizeof state.options[i].value;
        if ((state.family != AF_UNIX || option->level == SOL_SOCKET) &&
            (!option->lock || locks & option->lock) &&
            getsockopt(fd, option->level, option->name, state.options[i].value, &size) == 0)
            state.options[i].size = size;
    }
    buffer_add(&description->state, &state, sizeof state);
    return fd;
}

void socket_set_options(const struct description *description, int fd, bool before_bind)
{
    const struct socket_state *state = socket_state(description);
    for (size_t i = 0; i < COUNT(options); i++) {
        int value[4];
        if (!state->options[i].size || options[i].before_bind != before_bind)
            continue;
        memcpy(value, state->options[i].value, sizeof value);
        if (options[i].lock)
            value[0] /= 2; /* the kernel doubles it */
        /* Some can be read but not set for a family, and are then at their default. */
        setsockopt(fd, options[i].level, options[i].name, value, state->options[i].size);
    }
}

int socket_enter_network(const struct jail *jail)
{
    if (setns(jail->pidfd, CLONE_NEWNET) < 0)
        return fail_errno("enter the sandbox's network");
    return 0;
}

int socket_new(const struct fd_context *context, const struct socket_state *state)
{
    TRY(socket_enter_network(context->jail));
    int fd = socket(state->family, state->type | SOCK_CLOEXEC, 0);
    return fd < 0 ? fail_errno("make a socket") : fd;
}

void socket_adopt_pair(const struct fd_context *context, const struct fd_table *table,
                       const struct description *description, int own, int other)
{
    ptrdiff_t index = description - table->descriptions.at;
    context->made[index] = own;
    *(description->peer < 0 ? &context->ghosts[index] : &context->made[description->peer]) = other;
}

bool socket_is_as_saved(const struct description *saved, const struct description *live, int fd)
{
    const struct socket_state *was = socket_state(saved), *now = socket_state(live);
    bool is_listening = was->role == SOCKET_LISTENING;
    int unsent = 0;
    if (!is_listening &&
        (was->role != SOCKET_CONNECTED || was->type == SOCK_DGRAM || live->peer < 0 ||
         pipe_pending(fd) || ioctl(fd, TIOCOUTQ, &unsent) < 0 || unsent))
        return false;
    return saved->state.count == sizeof *was && !was->sent_end && was->family == now->family &&
           was->type == now->type && was->role == now->role && was->backlog == now->backlog &&
           memcmp(was->options, now->options, sizeof was->options) == 0 &&
           poll(&(struct pollfd){fd, POLLIN | POLLPRI | POLLRDHUP, 0}, 1, 0) == 0;
}

int socket_diagnose(const struct jail *jail, const void *request, size_t size, bool all,
                    buffer *messages)
{
    enum { BATCH_MAX = 32768 };
    struct nlmsghdr header = {(uint32_t)NLMSG_LENGTH(size), SOCK_DIAG_BY_FAMILY,
                              NLM_F_REQUEST | (all ? NLM_F_DUMP : 0), 0, 0};
    TRY(socket_enter_network(jail));
    auto_fd int link = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    ssize_t got =
        writev(link, (struct iovec[]){{&header, sizeof header}, {(void *)request, size}}, 2);
    for (vec_reserve(messages, BATCH_MAX); got > 0; vec_reserve(messages, BATCH_MAX)) {
        const struct nlmsghdr *message = (const void *)(messages->at + messages->count);
        ssize_t left = got = read(link, messages->at + messages->count, BATCH_MAX);
        for (; left > 0 && message->nlmsg_type == SOCK_DIAG_BY_FAMILY;
             message = NLMSG_NEXT(message, left))
            messages->count += NLMSG_ALIGN(message->nlmsg_len);
        if (left > 0 || !all)
            break;
    }
    return messages->count
               ? 0
               : fail(-ENOENT, "the kernel does not describe it (CONFIG_UNIX_DIAG is needed)");
}
