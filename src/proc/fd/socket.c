#include "proc/fd/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/xattr.h>

#include "base/io.h"
#include "base/pipe.h"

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

/* Returns the size of the next waiting message, or of all that waits in a stream. */
static ssize_t peek(int fd, buffer *state, size_t room)
{
    vec_reserve(state, sizeof(uint32_t) + room + 1);
    ssize_t got =
        recv(fd, state->at + state->count + sizeof(uint32_t), room, MSG_PEEK | MSG_DONTWAIT);
    if (got > 0) {
        memcpy(state->at + state->count, &(uint32_t){(uint32_t)got}, sizeof(uint32_t));
        state->count += sizeof(uint32_t) + (size_t)got;
    }
    return got;
}

int socket_capture_queue(struct description *description, int fd)
{
    size_t pending = pipe_pending(fd);
    if (!pending)
        return 0;
    if (socket_state(description)->family != AF_UNIX)
        return peek(fd, &description->state, pending) == (ssize_t)pending
                   ? 0
                   : fail(-EAGAIN, "it has urgent data");
    /* With an offset, each peek goes on where the last one ended. */
    int before = get_int(fd, SO_PEEK_OFF);
    setsockopt(fd, SOL_SOCKET, SO_PEEK_OFF, &(int){0}, sizeof(int));
    while (peek(fd, &description->state, 1 << 20) > 0)
        ;
    setsockopt(fd, SOL_SOCKET, SO_PEEK_OFF, &before, sizeof before);
    description->state.at = must(realloc(description->state.at, description->state.count));
    description->state.capacity = description->state.count;
    return 0;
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

static int refill(int sender, const struct description *receiver)
{
    const buffer *state = &receiver->state;
    for (size_t at = sizeof(struct socket_state); at < state->count;) {
        uint32_t size;
        memcpy(&size, state->at + at, sizeof size);
        at += sizeof size;
        if (send(sender, state->at + at, size, MSG_DONTWAIT | MSG_NOSIGNAL) != (ssize_t)size)
            return fail(-ENOBUFS, "what was waiting in it does not fit");
        at += size;
    }
    return 0;
}

int socket_adopt_pair(const struct fd_context *context, const struct fd_table *table,
                      const struct description *description, int own, int other)
{
    const struct description *peer =
        description->peer < 0 ? NULL : &table->descriptions.at[description->peer];
    auto_fd int gone = peer ? -1 : other;
    context->made[description - table->descriptions.at] = own;
    if (peer)
        context->made[description->peer] = other;
    TRY(refill(other, description));
    if (peer)
        TRY(refill(own, peer));
    if (socket_state(description)->sent_end)
        shutdown(own, SHUT_WR);
    if (peer && socket_state(peer)->sent_end)
        shutdown(other, SHUT_WR);
    return 0;
}
