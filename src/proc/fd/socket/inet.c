/* TCP and UDP, over IPv4 and IPv6. */
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <poll.h>

#include "base/io.h"
#include "net/rules.h"
#include "proc/fd/socket/tcp.h"

/* What any new connection takes at once. */
enum { FITS_ANY = 2048 };

static bool inet_matches(const struct description *description)
{
    return description->family == AF_INET;
}

struct sockaddr_in6 inet_unified(const struct address *address)
{
    const struct sockaddr_in6 *six = (const void *)&address->storage;
    return (struct sockaddr_in6){.sin6_port = six->sin6_port,
                                 .sin6_addr = address_of(&address->any)};
}

bool inet_same_address(const struct address *a, const struct address *b)
{
    struct sockaddr_in6 first = inet_unified(a), second = inet_unified(b);
    return a->size && b->size && first.sin6_port == second.sin6_port &&
           IN6_ARE_ADDR_EQUAL(&first.sin6_addr, &second.sin6_addr);
}

unsigned inet_port(const struct description *description)
{
    const struct socket_state *state = socket_state(description);
    bool is_tcp = description->kind == &inet_kind && state && state->type == SOCK_STREAM;
    return is_tcp ? ntohs(inet_unified(&state->local).sin6_port) : 0;
}

static short events_of(int fd)
{
    struct pollfd events = {.fd = fd, .events = POLLIN | POLLPRI | POLLRDHUP};
    poll(&events, 1, 0);
    return events.revents;
}

/* getpeername refuses one that is not connected just now. */
static void find_last_peer(struct socket_state *state, int fd)
{
    socklen_t size = state->local.size;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERNAME, &state->remote.storage, &size) == 0)
        state->remote.size = size;
}

/* What the kernel would have sent while the socket was in repair mode is never counted. Such a
 * socket, known by having more acknowledged or queued than that count, may have sent any amount. */
static uint64_t count_sent(int fd, const struct tcp_info *info)
{
    enum { SYN = 1 };
    int queued = 0;
    uint64_t sent = info->tcpi_bytes_sent - info->tcpi_bytes_retrans + info->tcpi_notsent_bytes;
    if (!info->tcpi_unacked && !info->tcpi_notsent_bytes)
        return info->tcpi_bytes_acked > sent + SYN ? UINT64_MAX : sent;
    ioctl(fd, SIOCOUTQ, &queued);
    return tcp_info_of(fd).tcpi_bytes_acked + (uint64_t)queued > sent + SYN ? UINT64_MAX : sent;
}

static void capture_tcp(struct description *description, int fd)
{
    struct socket_state *state = socket_state(description);
    struct tcp_info info = tcp_info_of(fd);
    if (info.tcpi_state == LISTENING) {
        state->role = SOCKET_LISTENING;
        state->backlog = (int)info.tcpi_sacked;
        description->has_input = info.tcpi_unacked;
        return;
    }
    short events = events_of(fd);
    if (!state->remote.size)
        find_last_peer(state, fd);
    if (info.tcpi_state == SYN_SENT || (info.tcpi_state == CLOSED && info.tcpi_segs_in <= 1)) {
        state->has_error = (events & POLLERR) != 0;
        state->role = info.tcpi_state == SYN_SENT ? SOCKET_CONNECTING : SOCKET_LOOSE;
        state->remote.size =
            state->role == SOCKET_LOOSE && !state->has_error ? 0 : state->remote.size;
        return;
    }
    state->role = SOCKET_CONNECTED;
    state->is_over = info.tcpi_state == CLOSED;
    state->is_reset = state->is_over && events & POLLERR;
    state->sent_end = info.tcpi_state != ESTABLISHED && info.tcpi_state != CLOSE_WAIT;
    state->read_end = state->is_reset ? tcp_has_received_end(fd)
                                      : tcp_is_open_to_peer(&info) && events & POLLRDHUP;
    state->sent = count_sent(fd, &info);
    state->received = tcp_is_open_to_peer(&info) ? info.tcpi_bytes_received : UINT64_MAX;
    description->has_input = events & (POLLIN | POLLPRI) || pipe_pending(fd);
}

/* Nothing but sock_diag shows that a UDP socket has shut down writing. */
static void find_shutdown(const struct jail *jail, struct description *description)
{
    enum { SHUT_WRITING = 2 };
    struct socket_state *state = socket_state(description);
    struct inet_diag_req_v2 request = {(uint8_t)state->family, IPPROTO_UDP,
                                       .idiag_states = UINT32_MAX,
                                       .id.idiag_sport = inet_unified(&state->local).sin6_port};
    auto_vec buffer all = {0};
    socket_diagnose(jail, &request, sizeof request, true, &all);
    for (size_t at = 0; at < all.count;) {
        const struct nlmsghdr *header = (const void *)(all.at + at);
        const struct inet_diag_msg *found = NLMSG_DATA(header);
        size_t left =
            found->idiag_inode == description->inode ? NLMSG_PAYLOAD(header, sizeof *found) : 0;
        for (const struct rtattr *field = (const void *)(found + 1); RTA_OK(field, left);
             field = RTA_NEXT(field, left))
            if (field->rta_type == INET_DIAG_SHUTDOWN)
                state->sent_end = *(const uint8_t *)RTA_DATA(field) & SHUT_WRITING;
        at += NLMSG_ALIGN(header->nlmsg_len);
    }
}

static int capture_udp(const struct fd_context *context, struct fd_table *table,
                       struct description *description, int fd)
{
    struct socket_state *state = socket_state(description);
    short events = events_of(fd);
    int unsent = 0;
    if (ioctl(fd, SIOCOUTQ, &unsent) == 0 && unsent)
        return fail(-EAGAIN, "it has begun a datagram and not ended it");
    state->read_end = (events & POLLRDHUP) != 0;
    find_shutdown(context->jail, description);
    /* A look at a datagram would take the error. */
    state->has_error = (events & POLLERR) != 0;
    if (state->has_error && (!state->remote.size || pipe_pending(fd)))
        return fail(-EAGAIN, "an error waits in it to be read");
    return state->has_error ? 0 : socket_capture_queue(context, table, description, fd);
}

static int inet_capture(const struct fd_context *context, struct fd_table *table,
                        struct description *description)
{
    auto_fd int fd = socket_capture(context, description);
    TRY(fd);
    if (socket_state(description)->type != SOCK_STREAM)
        return capture_udp(context, table, description, fd);
    capture_tcp(description, fd);
    return 0;
}

static bool inet_equal(const struct fd_context *context, const struct fd_table *table,
                       const struct description *saved, struct description *live)
{
    (void)table;
    auto_fd int fd = socket_capture(context, live);
    if (fd < 0 || socket_state(live)->type != SOCK_STREAM)
        return false;
    capture_tcp(live, fd);
    const struct socket_state *was = socket_state(saved), *now = socket_state(live);
    return socket_is_as_saved(saved, live, fd) && !now->sent_end &&
           inet_same_address(&was->local, &now->local) &&
           (was->role == SOCKET_LISTENING || inet_same_address(&was->remote, &now->remote));
}

static int new_socket(const struct fd_context *context, const struct description *description,
                      bool is_wide)
{
    scoped(tcp_narrow) buffer setting = {0};
    if (is_wide)
        TRY(tcp_widen(context->jail, &setting));
    int fd = socket_new(context, description);
    if (fd >= 0)
        socket_set_options(description, fd, true);
    return fd;
}

int inet_make_bound(const struct fd_context *context, const struct description *description,
                    const struct address *address, bool is_wide)
{
    auto_fd int fd = new_socket(context, description, is_wide);
    TRY(fd);
    socket_set_number(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    socket_set_number(fd, SOL_SOCKET, SO_REUSEPORT, 1);
    socket_set_number(fd, IPPROTO_IP, IP_FREEBIND, 1);
    struct sockaddr_in6 own = inet_unified(address);
    if (address->size && own.sin6_port && bind(fd, &address->any, address->size) < 0)
        return fail_errno("bind port %d", ntohs(own.sin6_port));
    socket_set_number(fd, IPPROTO_IP, IP_FREEBIND, 0);
    return take_fd(&fd);
}

/* The connection that had these addresses may still be exchanging its last packets. A connect that
 * does not wait lets the program's own, which may start again, end well. */
int inet_connect(int fd, const struct address *target, bool waits)
{
    int flags = fcntl(fd, F_GETFL), result = 0;
    fcntl(fd, F_SETFL, flags | O_NONBLOCK);
    for (int64_t end = monotonic_ns() + (waits ? 1000000000 : 0);
         result == 0 && connect(fd, &target->any, target->size) < 0 && errno != EINPROGRESS;
         usleep(200))
        if (errno != EADDRNOTAVAIL || monotonic_ns() > end)
            result = fail_errno("connect");
    fcntl(fd, F_SETFL, flags);
    if (result == 0 && waits && poll(&(struct pollfd){fd, POLLOUT, 0}, 1, 5000) <= 0)
        return fail(-ETIMEDOUT, "a connection is not made");
    return result;
}

static bool needs_width(const struct description *receiver)
{
    return receiver && tcp_stream_size(receiver) > FITS_ANY;
}

/* The description is the end that is accepted, from a listener of its own. */
static int make_connection(const struct fd_context *context, const struct fd_table *table,
                           const struct description *description, bool has_addresses)
{
    const struct description *peer = description_peer(table, description);
    struct socket_state own = *socket_state(description);
    own.remote.size = has_addresses ? own.remote.size : 0;
    auto_fd int listener = inet_make_bound(
        context, description, own.remote.size ? &own.local : &own.remote, needs_width(peer));
    TRY(listener);
    /* With it, a listener that others have on the port could get the connection. */
    socket_set_number(listener, SOL_SOCKET, SO_REUSEPORT, 0);
    if (listen(listener, 1) < 0 || getsockname(listener, &own.local.any, &own.local.size) < 0)
        return fail_errno("listen");
    auto_fd int other =
        inet_make_bound(context, peer ? peer : description,
                        peer ? &socket_state(peer)->local : &own.remote, needs_width(description));
    TRY(other);
    TRY(inet_connect(other, peer ? &socket_state(peer)->remote : &own.local, !own.is_over));
    int accepted = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (accepted < 0)
        return fail_errno("accept");
    socket_adopt_pair(context, table, description, accepted, take_fd(&other));
    return 0;
}

static int fill_stream(const struct fd_context *context, const struct fd_table *table,
                       const struct description *description)
{
    size_t index = (size_t)(description - table->descriptions.at);
    const struct socket_state *state = socket_state(description);
    int sender = socket_sender(context, table, description);
    TRY(socket_send_waiting(context, table, description, sender, NULL));
    TRY(tcp_send_stream(description, sender));
    /* After an end, a reset fails only writes. */
    bool ends_first = state->is_over && state->read_end;
    if (ends_first)
        shutdown(sender, SHUT_WR);
    /* The kernel gives up on a closed sender after some minutes, with all that it holds. */
    if (description->peer < 0 && state->role == SOCKET_CONNECTED)
        TRY(tcp_pull(context->jail, context->made[index],
                     ends_first ? SIZE_MAX : tcp_stream_size(description)));
    if (state->is_reset)
        setsockopt(sender, SOL_SOCKET, SO_LINGER, &(struct linger){true, 0}, sizeof(struct linger));
    close_fd(&context->lost_peers[index]);
    return 0;
}

/* It is ended at once, since a later connection may have had its addresses. */
static int make_ended(const struct fd_context *context, const struct fd_table *table,
                      const struct description *description)
{
    if (make_connection(context, table, description, true) < 0)
        TRY(make_connection(context, table, description, false));
    TRY(fill_stream(context, table, description));
    shutdown(context->made[description - table->descriptions.at], SHUT_WR);
    return 0;
}

/* It meets the same refusal again, while nothing has the port that it tried. */
static int make_refused(const struct fd_context *context, const struct description *description)
{
    const struct socket_state *state = socket_state(description);
    auto_fd int fd = inet_make_bound(context, description, &state->local, false);
    TRY(fd);
    socket_set_options(description, fd, false);
    inet_connect(fd, &state->remote, false);
    if (state->type == SOCK_DGRAM)
        send(fd, "", 0, MSG_DONTWAIT);
    return take_fd(&fd);
}

/* A client may be in connect, so of two ends the one that is accepted is a listener's. */
static bool is_served(const struct fd_table *table, const struct description *description)
{
    vec_each(each, &table->descriptions)
        if (inet_port(each) == inet_port(description) &&
            socket_state(each)->role == SOCKET_LISTENING)
            return true;
    return false;
}

/* Connections come first, while no real listener has the port. */
static int inet_prepare(const struct fd_context *context, const struct fd_table *table,
                        const struct description *description)
{
    const struct socket_state *state = socket_state(description);
    const struct description *peer = description_peer(table, description);
    int *made = &context->made[description - table->descriptions.at];
    if (state->role == SOCKET_LOOSE && state->has_error)
        return *made = make_refused(context, description);
    if (state->role != SOCKET_CONNECTED || *made >= 0)
        return 0;
    if (peer && socket_state(peer)->role == SOCKET_UNACCEPTED)
        return *made = inet_make_bound(context, description, &state->local, needs_width(peer));
    if (state->is_over)
        return make_ended(context, table, description);
    if (peer && is_served(table, peer))
        description = peer;
    /* The addresses of one that is reset may be in use. */
    return make_connection(context, table, description, !state->is_reset);
}

static int inet_create(const struct fd_context *context, const struct fd_table *table,
                       const struct description *description)
{
    const struct socket_state *state = socket_state(description);
    int *lost_peer = &context->lost_peers[description - table->descriptions.at];
    if (state->role == SOCKET_UNACCEPTED && description->peer < 0)
        TRY(*lost_peer =
                inet_make_bound(context, description, &state->remote, needs_width(description)));
    if (state->role == SOCKET_UNACCEPTED)
        return socket_new(context, description); /* only to stand for it */
    auto_fd int fd = inet_make_bound(context, description, &state->local, false);
    TRY(fd);
    if (state->role == SOCKET_LISTENING && listen(fd, INT_MAX) < 0)
        return fail_errno("listen");
    if (state->role == SOCKET_LOOSE && state->remote.size)
        TRY(inet_connect(fd, &state->remote, false));
    return take_fd(&fd);
}

static int send_datagram(const struct fd_context *context, const struct fd_table *table,
                         const struct description *receiver, int from, const struct address *name,
                         struct msghdr *message)
{
    (void)table;
    struct address to = socket_state(receiver)->local;
    auto_fd int stand_in = from >= 0 ? -1 : socket_new(context, receiver);
    socket_set_number(stand_in, SOL_SOCKET, SO_REUSEADDR, 1);
    if (from < 0 && bind(stand_in, &name->any, name->size) < 0 && errno != EADDRINUSE)
        return fail_errno("stand in for a sender");
    /* A socket that takes any address is reached at that of the sender, which is a local one. */
    struct sockaddr_in6 wide = inet_unified(&to);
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
    const struct socket_state *state = socket_state(description);
    const struct description *peer = description_peer(table, description);
    if (state->type != SOCK_STREAM)
        return socket_send_waiting(context, table, description, -1, send_datagram);
    if (state->role == SOCKET_UNACCEPTED)
        TRY(inet_connect(socket_sender(context, table, description),
                         peer ? &socket_state(peer)->remote : &state->local, true));
    bool has_sender = state->role == SOCKET_CONNECTED || state->role == SOCKET_UNACCEPTED;
    return has_sender && !state->is_over ? fill_stream(context, table, description) : 0;
}

static int inet_complete(const struct fd_context *context, const struct fd_table *table,
                         const struct description *description, int fd)
{
    (void)context;
    const struct socket_state *state = socket_state(description);
    if (state->sent_end)
        shutdown(fd, SHUT_WR);
    if (state->read_end)
        shutdown(fd, SHUT_RD);
    if (needs_width(description_peer(table, description)))
        tcp_return_to_normal(fd);
    socket_set_options(description, fd, false);
    if (state->role == SOCKET_LISTENING && listen(fd, state->backlog) < 0)
        return fail_errno("listen");
    return state->role == SOCKET_CONNECTING ? inet_connect(fd, &state->remote, false) : 0;
}

const struct fd_kind inet_kind = {"a network socket",
                                  inet_matches,
                                  inet_capture,
                                  inet_create,
                                  .prepare = inet_prepare,
                                  .fill = inet_fill,
                                  .complete = inet_complete,
                                  .equal = inet_equal};
