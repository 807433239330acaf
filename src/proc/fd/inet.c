/* TCP and UDP, over IPv4 and IPv6. */
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>

#include "base/io.h"
#include "base/pipe.h"
#include "net/rules.h"
#include "proc/fd/socket.h"

enum {
    ESTABLISHED = 1,
    SYN_SENT,
    SYN_RECEIVED,
    FIN_WAIT_1,
    FIN_WAIT_2,
    CLOSED = 7,
    CLOSE_WAIT,
    LISTENING = 10
};
/* What a new connection's buffers are sure to take. */
enum { WAITING_MAX = 1 << 20 };

static bool inet_claims(const struct description *description)
{
    return description->family == AF_INET;
}

/* An address as IPv6, so that the two ends of a connection compare whatever their families. */
static struct sockaddr_in6 unified(const struct address *address)
{

    const struct sockaddr_in6 *six = (const void *)&address->storage;
    return (struct sockaddr_in6){.sin6_port = six->sin6_port,
                                 .sin6_addr = address_of(&address->any)};
}

static bool same_address(const struct address *a, const struct address *b)
{
    struct sockaddr_in6 first = unified(a), second = unified(b);
    return a->size && b->size && first.sin6_port == second.sin6_port &&
           IN6_ARE_ADDR_EQUAL(&first.sin6_addr, &second.sin6_addr);
}

/* Whether the other end is open, in a process that is not among those being saved. */
static bool has_open_peer(const struct fd_context *context, const struct socket_state *state)
{
    struct sockaddr_in6 theirs = unified(&state->remote), ours = unified(&state->local);
    bool four = IN6_IS_ADDR_V4MAPPED(&theirs.sin6_addr);
    struct inet_diag_req_v2 request = {
        four ? AF_INET : AF_INET6, IPPROTO_TCP, .idiag_states = UINT32_MAX,
        .id = {theirs.sin6_port, ours.sin6_port,
               .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
    memcpy(request.id.idiag_src, theirs.sin6_addr.s6_addr + (four ? 12 : 0), four ? 4 : 16);
    memcpy(request.id.idiag_dst, ours.sin6_addr.s6_addr + (four ? 12 : 0), four ? 4 : 16);
    auto_vec buffer reply = {0};
    if (socket_diagnose(context->jail, &request, sizeof request, false, &reply) < 0)
        return false;
    const struct inet_diag_msg *found = NLMSG_DATA(reply.at);
    return found->idiag_inode && found->idiag_state != LISTENING;
}

static int capture_tcp(struct description *description, int fd)
{
    struct socket_state *state = socket_state(description);
    struct tcp_info info = {0};
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) < 0)
        return fail_errno("ask for its state");
    if (info.tcpi_state == LISTENING) {
        state->role = SOCKET_LISTENING;
        state->backlog = (int)info.tcpi_sacked;
        return info.tcpi_unacked ? fail(-EAGAIN, "a connection waits to be accepted") : 0;
    }
    if (info.tcpi_state == CLOSED && !info.tcpi_segs_in)
        return 0;
    if (info.tcpi_state == SYN_SENT || info.tcpi_state == SYN_RECEIVED)
        return fail(-EAGAIN, "it is connecting");
    state->role = SOCKET_CONNECTED;
    state->is_clogged =
        (info.tcpi_notsent_bytes && info.tcpi_state != CLOSED) || pipe_pending(fd) > WAITING_MAX;
    state->sent_end = info.tcpi_state != ESTABLISHED && info.tcpi_state != CLOSE_WAIT;
    state->sent = info.tcpi_bytes_sent - info.tcpi_bytes_retrans;
    /* An end that has not heard of the other's closing expects to find it. */
    bool expects_peer = info.tcpi_state == ESTABLISHED || info.tcpi_state == FIN_WAIT_1 ||
                        info.tcpi_state == FIN_WAIT_2;
    state->received = expects_peer ? info.tcpi_bytes_received : UINT64_MAX;
    return 0;
}

static int inet_capture(const struct fd_context *context, struct fd_table *table,
                        struct description *description)
{
    auto_fd int fd = socket_capture(description);
    TRY(fd);
    const struct socket_state *state = socket_state(description);
    if (state->type == SOCK_STREAM)
        TRY(capture_tcp(description, fd));
    if (state->is_clogged || (state->type == SOCK_STREAM && state->role != SOCKET_CONNECTED))
        return 0;
    return socket_capture_queue(context, table, description, fd);
}

static bool inet_equal(const struct fd_context *context, const struct fd_table *table,
                       const struct description *saved, struct description *live)
{
    (void)context, (void)table;
    auto_fd int fd = socket_capture(live);
    if (fd < 0 || socket_state(live)->type != SOCK_STREAM || capture_tcp(live, fd) < 0)
        return false;
    const struct socket_state *was = socket_state(saved), *now = socket_state(live);
    return socket_is_as_saved(saved, live, fd) && same_address(&was->local, &now->local) &&
           (was->role == SOCKET_LISTENING || same_address(&was->remote, &now->remote));
}

static bool is_connection(const struct description *description)
{
    return description->kind == &inet_kind && socket_state(description)->role == SOCKET_CONNECTED;
}

static int by_ports(const void *a, const void *b)
{
    unsigned keys[2];
    const struct description *const *sides[] = {a, b};
    for (int i = 0; i < 2; i++) {
        const struct socket_state *state = socket_state(*sides[i]);
        unsigned one = unified(&state->local).sin6_port, other = unified(&state->remote).sin6_port;
        keys[i] = one < other ? one << 16 | other : other << 16 | one;
    }
    return (keys[0] > keys[1]) - (keys[0] < keys[1]);
}

static int check_settled(const struct fd_context *context, const struct fd_table *table,
                         struct description *description)
{
    struct socket_state *state = socket_state(description);
    bool alone = description->peer < 0, expects_peer = state->received != UINT64_MAX;
    if (alone && (expects_peer || state->is_clogged) && has_open_peer(context, state)) {
        state->is_reset = true;
        description->state.count = sizeof *state;
        return 0;
    }
    if (state->is_clogged)
        return fail(-EAGAIN,
                    "its descriptor %d has more on its way than the other end has room for",
                    description->fd);
    if (expects_peer &&
        (alone || state->received < socket_state(&table->descriptions.at[description->peer])->sent))
        return fail(-EAGAIN, "its descriptor %d has a connection whose other end is on its way",
                    description->fd);
    return 0;
}

int inet_pair_up(const struct fd_context *context, struct fd_table *table)
{
    auto_vec VEC(struct description *) ends = {0};
    vec_each(description, &table->descriptions)
        if (is_connection(description))
            vec_push(&ends, description);
    if (ends.count)
        qsort(ends.at, ends.count, sizeof *ends.at, by_ports);
    for (size_t i = 0; i < ends.count; i++) {
        for (size_t j = i + 1; j < ends.count && by_ports(&ends.at[i], &ends.at[j]) == 0; j++) {
            const struct socket_state *a = socket_state(ends.at[i]), *b = socket_state(ends.at[j]);
            if (same_address(&a->local, &b->remote) && same_address(&a->remote, &b->local)) {
                ends.at[i]->peer = (int)(ends.at[j] - table->descriptions.at);
                ends.at[j]->peer = (int)(ends.at[i] - table->descriptions.at);
            }
        }
    }
    vec_each(end, &ends)
        TRY(process_blame((*end)->holder, check_settled(context, table, *end)));
    return 0;
}

/* Every socket shares its port until all are made. */
static int make_bound(const struct fd_context *context, const struct description *description,
                      const struct address *address)
{
    auto_fd int fd = socket_new(context, socket_state(description));
    TRY(fd);
    socket_set_options(description, fd, true);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (address->size && unified(address).sin6_port && bind(fd, &address->any, address->size) < 0)
        return fail_errno("bind port %d", ntohs(unified(address).sin6_port));
    return take_fd(&fd);
}

/* The connection that had these addresses may still be exchanging its last packets. */
static int connect_when_free(int fd, const struct address *target)
{
    for (int64_t end = monotonic_ns() + 1000000000; connect(fd, &target->any, target->size) < 0;
         usleep(200))
        if (errno != EADDRNOTAVAIL || monotonic_ns() > end)
            return fail_errno("connect");
    return 0;
}

/* Connections come first, each through a listener of its own, while no real one has the port. */
static int inet_prepare(const struct fd_context *context, const struct fd_table *table,
                        const struct description *description)
{
    if (!is_connection(description) || context->made[description - table->descriptions.at] >= 0)
        return 0;
    const struct description *peer =
        description->peer < 0 ? NULL : &table->descriptions.at[description->peer];
    struct socket_state own = *socket_state(description);
    /* A connection that has ended needs no address, and those of one that is reset may be in use.
     */
    if (own.is_reset)
        own.remote.size = 0;

    auto_fd int listener =
        make_bound(context, description, own.remote.size ? &own.local : &own.remote);
    TRY(listener);
    if (listen(listener, 1) < 0 || getsockname(listener, &own.local.any, &own.local.size) < 0)
        return fail_errno("listen");
    auto_fd int other = make_bound(context, peer ? peer : description,
                                   peer ? &socket_state(peer)->local : &own.remote);
    TRY(other);
    const struct address *target = peer ? &socket_state(peer)->remote : &own.local;
    TRY(connect_when_free(other, target));
    int accepted = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (accepted < 0)
        return fail_errno("accept");
    socket_adopt_pair(context, table, description, accepted, take_fd(&other));
    return 0;
}

static int inet_create(const struct fd_context *context, const struct fd_table *table,
                       const struct description *description)
{
    (void)table;
    const struct socket_state *state = socket_state(description);
    auto_fd int fd = make_bound(context, description, &state->local);
    TRY(fd);
    if (state->role == SOCKET_LISTENING
            ? listen(fd, state->backlog) < 0
            : state->remote.size && connect(fd, &state->remote.any, state->remote.size) < 0)
        return fail_errno("listen or connect");
    return take_fd(&fd);
}

static int send_datagram(const struct fd_context *context, const struct description *receiver,
                         int from, const struct address *name, struct msghdr *message)
{
    struct address to = socket_state(receiver)->local;
    auto_fd int stand_in = from >= 0 ? -1 : socket_new(context, socket_state(receiver));
    setsockopt(stand_in, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (from < 0 && bind(stand_in, &name->any, name->size) < 0 && errno != EADDRINUSE)
        return fail_errno("stand in for a sender");
    /* A socket that takes any address is reached at that of the sender, which is a local one. */
    struct sockaddr_in6 wide = unified(&to);
    if (IN6_IS_ADDR_UNSPECIFIED(&wide.sin6_addr)) {
        to = *name;
        ((struct sockaddr_in6 *)&to.storage)->sin6_port = wide.sin6_port;
    }
    message->msg_name = &to.storage;
    message->msg_namelen = to.size;
    return sendmsg(from < 0 ? stand_in : from, message, MSG_DONTWAIT) < 0 ? fail_errno("send") : 0;
}

static int inet_fill(const struct fd_context *context, const struct fd_table *table,
                     const struct description *description)
{
    return socket_refill(context, table, description, send_datagram);
}

static int inet_complete(const struct fd_context *context, const struct fd_table *table,
                         const struct description *description, int fd)
{
    (void)context, (void)table;
    if (socket_state(description)->sent_end)
        shutdown(fd, SHUT_WR);
    socket_set_options(description, fd, false);
    return 0;
}

const struct fd_kind inet_kind = {"a network socket",
                                  inet_claims,
                                  inet_capture,
                                  inet_create,
                                  .prepare = inet_prepare,
                                  .fill = inet_fill,
                                  .complete = inet_complete,
                                  .equal = inet_equal};
