/* Connections that wait to be accepted. What a client has sent lies in a socket that nobody can
 * look into before that. So the keeper accepts each, reads it, and has the client's own socket
 * connect and send the same again. The end that waits is saved as a description that no process
 * holds, among those that are passed to the listener. */
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <poll.h>

#include "base/io.h"
#include "proc/fd/socket/tcp.h"

struct caller {
    struct address from, to;
    int client; /* an index, or -1 if it has closed */
    buffer bytes;
};

typedef VEC(struct caller) caller_list;

static void callers_free(caller_list *callers)
{
    vec_each(caller, callers)
        vec_free(&caller->bytes);
    vec_free(callers);
}

static bool is_unpaired(const struct description *each)
{
    return each->kind == &inet_kind && each->holder && each->peer < 0 &&
           socket_state(each)->type == SOCK_STREAM &&
           (socket_state(each)->role == SOCKET_CONNECTED ||
            socket_state(each)->role == SOCKET_CONNECTING);
}

static int find_client(const struct fd_table *table, const struct caller *caller)
{
    vec_each(each, &table->descriptions)
        if (is_unpaired(each) && !socket_state(each)->is_over &&
            inet_same_address(&socket_state(each)->local, &caller->from) &&
            inet_same_address(&socket_state(each)->remote, &caller->to))
            return (int)(each - table->descriptions.at);
    return -1;
}

static struct address address_from(int family, const uint32_t *words, uint16_t port)
{
    struct address address = {sizeof(struct sockaddr_in6), .any.sa_family = (sa_family_t)family};
    struct sockaddr_in6 *six = (void *)&address.storage;
    struct sockaddr_in *four = (void *)&address.storage;
    six->sin6_port = port;
    memcpy(family == AF_INET ? (void *)&four->sin_addr : &six->sin6_addr, words,
           family == AF_INET ? sizeof four->sin_addr : sizeof six->sin6_addr);
    return address;
}

/* Counts those that wait at a port and are ours to connect again, and those of others. */
static void count_callers(const struct fd_context *context, const struct fd_table *table,
                          const struct description *listener, size_t *ours, size_t *others)
{
    struct inet_diag_req_v2 request = {(uint8_t)socket_state(listener)->family, IPPROTO_TCP,
                                       .idiag_states = 1 << ESTABLISHED | 1 << CLOSE_WAIT,
                                       .id.idiag_sport = htons((uint16_t)inet_port(listener))};
    auto_vec buffer all = {0};
    socket_diagnose(context->jail, &request, sizeof request, true, &all);
    for (size_t at = 0; at < all.count;) {
        const struct nlmsghdr *header = (const void *)(all.at + at);
        const struct inet_diag_msg *found = NLMSG_DATA(header);
        const struct inet_diag_sockid *id = &found->id;
        struct caller caller = {
            .from = address_from(found->idiag_family, id->idiag_dst, id->idiag_dport),
            .to = address_from(found->idiag_family, id->idiag_src, id->idiag_sport)};
        at += NLMSG_ALIGN(header->nlmsg_len);
        if (found->idiag_inode)
            continue;
        if (find_client(table, &caller) >= 0 ||
            inet_find_peer(context->jail, &caller.to, &caller.from) != PEER_OPEN)
            ++*ours;
        else
            ++*others;
    }
}

/* Reads until the client has nothing left to send. Returns false if it was reset. */
static bool read_all(int fd, int client, struct caller *caller)
{
    enum { CHUNK = 256 << 10, PATIENCE_MS = 2000 };
    for (;;) {
        struct tcp_info theirs = tcp_info_of(client);
        bool is_sent = client >= 0 && !theirs.tcpi_notsent_bytes &&
                       tcp_info_of(fd).tcpi_bytes_received >=
                           theirs.tcpi_bytes_sent - theirs.tcpi_bytes_retrans;
        vec_reserve(&caller->bytes, CHUNK);
        ssize_t got = recv(fd, caller->bytes.at + caller->bytes.count, CHUNK, MSG_DONTWAIT);
        caller->bytes.count += got > 0 ? (size_t)got : 0;
        if (got == 0 || (got < 0 && (errno != EAGAIN || is_sent)))
            return got == 0 || errno == EAGAIN;
        if (got < 0 && poll(&(struct pollfd){fd, POLLIN, 0}, 1, PATIENCE_MS) == 0)
            return false;
    }
}

static int take_caller(const struct fd_table *table, int listener, caller_list *callers)
{
    struct caller caller = {.from.size = sizeof caller.from.storage,
                            .to.size = sizeof caller.to.storage};
    auto_fd int fd = accept4(listener, &caller.from.any, &caller.from.size, SOCK_CLOEXEC);
    if (fd < 0 || getsockname(fd, &caller.to.any, &caller.to.size) < 0)
        return errno == ECONNABORTED ? 0 : fail_errno("accept a connection");
    caller.client = find_client(table, &caller);
    auto_fd int client =
        caller.client < 0 ? -1 : description_borrow(&table->descriptions.at[caller.client]);
    socket_set_number(client, IPPROTO_TCP, TCP_CORK, 0);
    if (read_all(fd, client, &caller) || client >= 0)
        vec_push(callers, caller);
    else
        vec_free(&caller.bytes);
    if (client >= 0) {
        (void)connect(client, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr));
        socket_number(client, SOL_SOCKET, SO_ERROR);
    }
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){true, 0}, sizeof(struct linger));
    return 0;
}

/* The port is its own again unless another connection has come to share it. */
static int reopen_client(const struct description *client)
{
    int fd = description_borrow(client);
    TRY(fd);
    int reuses = socket_number(fd, SOL_SOCKET, SO_REUSEADDR);
    socket_set_number(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    (void)!bind(fd, &socket_state(client)->local.any, socket_state(client)->local.size);
    socket_set_number(fd, SOL_SOCKET, SO_REUSEADDR, reuses);
    return fd;
}

static int call_again(const struct fd_context *context, const struct fd_table *table,
                      const struct description *listener, const struct caller *caller)
{
    const struct description *client =
        caller->client < 0 ? NULL : &table->descriptions.at[caller->client];
    auto_fd int fd =
        client ? reopen_client(client) : inet_make_bound(context, listener, &caller->from, true);
    TRY(fd);
    TRY(inet_connect(fd, client ? &socket_state(client)->remote : &caller->to, true));
    struct buffer_size size = socket_buffer_size(fd, SO_SNDBUF);
    for (size_t done = 0, is_wider = false; done < caller->bytes.count;) {
        ssize_t put = send(fd, caller->bytes.at + done, caller->bytes.count - done,
                           MSG_DONTWAIT | MSG_NOSIGNAL);
        done += put > 0 ? (size_t)put : 0;
        if (put < 0 && is_wider++)
            return fail_errno("send again what a client had sent");
        if (put < 0)
            socket_set_number(fd, SOL_SOCKET, SO_SNDBUF, INT_MAX / 2);
    }
    if (socket_number(fd, SOL_SOCKET, SO_BUF_LOCK) != size.locks)
        socket_return_to_size(fd, size);
    if (client)
        socket_set_options(client, fd, false);
    if (client && socket_state(client)->sent_end)
        shutdown(fd, SHUT_WR);
    return 0;
}

size_t tcp_add_unaccepted(struct fd_table *table, size_t listener, const struct address *from,
                          const struct address *to, int client)
{
    size_t index = socket_add_unaccepted(table, listener, client);
    struct socket_state *state = socket_state(&table->descriptions.at[index]);
    state->local = *to;
    state->remote = *from;
    if (client >= 0)
        socket_state(&table->descriptions.at[client])->role = SOCKET_CONNECTED;
    return index;
}

/* Each is called again whatever came of the others. */
static int return_callers(const struct fd_context *context, struct fd_table *table, size_t listener,
                          const caller_list *callers)
{
    int result = 0;
    vec_each(caller, callers) {
        int called = call_again(context, table, &table->descriptions.at[listener], caller);
        size_t index =
            tcp_add_unaccepted(table, listener, &caller->from, &caller->to, caller->client);
        int kept = tcp_keep_stream(context, &table->descriptions.at[index], &caller->bytes, 0);
        result = called < 0 ? called : kept < 0 ? kept : result;
    }
    return result;
}

int tcp_capture_backlog(const struct fd_context *context, struct fd_table *table, size_t listener)
{
    size_t ours = 0, others = 0;
    auto_fd int fd = description_borrow(&table->descriptions.at[listener]);
    TRY(fd);
    struct tcp_info info = tcp_info_of(fd);
    count_callers(context, table, &table->descriptions.at[listener], &ours, &others);
    /* Those of others are reset by a restore, and their sockets are not ours to use. */
    if (!ours || others)
        return ours ? fail(-EAGAIN, "connections from inside and outside wait to be accepted") : 0;
    scoped(callers_free) caller_list callers = {0};
    int result = 0;
    for (unsigned i = 0; i < info.tcpi_unacked && result == 0; i++)
        result = take_caller(table, fd, &callers);
    /* A client that found it full may try again just now. */
    listen(fd, INT_MAX);
    int returned = return_callers(context, table, listener, &callers);
    listen(fd, (int)info.tcpi_sacked);
    return result < 0 ? result : returned;
}
