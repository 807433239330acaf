/* Finds the other end of each TCP connection, and saves what is on its way between the two. */
#include <netinet/in.h>

#include "base/io.h"
#include "proc/fd/socket/tcp.h"

static bool has_role(const struct description *description, unsigned role)
{
    return description->kind == &inet_kind && socket_state(description)->role == role;
}

static int by_ports(const void *a, const void *b)
{
    unsigned keys[2];
    const struct description *const *sides[] = {a, b};
    for (int i = 0; i < 2; i++) {
        const struct socket_state *state = socket_state(*sides[i]);
        unsigned one = inet_unified(&state->local).sin6_port,
                 other = inet_unified(&state->remote).sin6_port;
        keys[i] = one < other ? one << 16 | other : other << 16 | one;
    }
    return (keys[0] > keys[1]) - (keys[0] < keys[1]);
}

static void pair_ends(struct fd_table *table)
{
    auto_vec VEC(struct description *) ends = {0};
    vec_each(description, &table->descriptions)
        if (has_role(description, SOCKET_CONNECTED) && !socket_state(description)->is_over)
            vec_push(&ends, description);
    if (ends.count)
        qsort(ends.at, ends.count, sizeof *ends.at, by_ports);
    for (size_t i = 0; i < ends.count; i++) {
        for (size_t j = i + 1; j < ends.count && by_ports(&ends.at[i], &ends.at[j]) == 0; j++) {
            const struct socket_state *a = socket_state(ends.at[i]), *b = socket_state(ends.at[j]);
            if (inet_same_address(&a->local, &b->remote) &&
                inet_same_address(&a->remote, &b->local)) {
                ends.at[i]->peer = (int)(ends.at[j] - table->descriptions.at);
                ends.at[j]->peer = (int)(ends.at[i] - table->descriptions.at);
            }
        }
    }
}

/* A client can think that it is connected while a full or a deferring listener does not. */
static int capture_half_open(const struct fd_context *context, struct fd_table *table, size_t index,
                             int fd)
{
    struct socket_state *state = socket_state(&table->descriptions.at[index]);
    unsigned port = ntohs(inet_unified(&state->remote).sin6_port);
    for (size_t i = 0; i < table->descriptions.count; i++) {
        const struct description *each = &table->descriptions.at[i];
        if (!has_role(each, SOCKET_LISTENING) || inet_port(each) != port)
            continue;
        size_t added = tcp_add_unaccepted(table, i, &state->local, &state->remote, (int)index);
        return tcp_capture_stream(context, &table->descriptions.at[added], -1, fd);
    }
    state->is_reset = true;
    return 0;
}

static int capture_lone(const struct fd_context *context, struct fd_table *table, size_t index,
                        int fd)
{
    struct socket_state *state = socket_state(&table->descriptions.at[index]);
    struct tcp_info info = tcp_info_of(fd);
    enum peer peer = tcp_is_open_to_peer(&info)
                         ? inet_find_peer(context->jail, &state->local, &state->remote)
                         : PEER_CLOSED;
    if (peer == PEER_NONE && !info.tcpi_bytes_received && info.tcpi_bytes_acked <= 1)
        return capture_half_open(context, table, index, fd);
    /* One to the outside, or to a pinned process. */
    if (peer != PEER_CLOSED)
        return state->is_reset = true, 0;
    TRY(tcp_pull(context->jail, fd, SIZE_MAX));
    return tcp_capture_stream(context, &table->descriptions.at[index], fd, -1);
}

static int capture_end(const struct fd_context *context, struct fd_table *table, size_t index)
{
    struct description *own = &table->descriptions.at[index];
    const struct description *peer = own->peer < 0 ? NULL : &table->descriptions.at[own->peer];
    const struct socket_state *theirs = peer ? socket_state(peer) : NULL;
    bool is_behind = theirs && socket_state(own)->received < theirs->sent;
    if (theirs && (theirs->role == SOCKET_UNACCEPTED || !(is_behind || own->has_input)))
        return 0;
    auto_fd int fd = description_borrow(own);
    TRY(fd);
    if (!peer)
        return capture_lone(context, table, index, fd);
    auto_fd int sender = is_behind ? description_borrow(peer) : -1;
    if (is_behind)
        TRY(sender);
    return tcp_capture_stream(context, own, fd, sender);
}

int inet_pair_up(const struct fd_context *context, struct fd_table *table)
{
    size_t count = table->descriptions.count;
    pair_ends(table);
    for (size_t i = 0; i < count; i++)
        if (has_role(&table->descriptions.at[i], SOCKET_LISTENING) &&
            table->descriptions.at[i].has_input)
            TRY(fail_in_description(table, i, tcp_capture_backlog(context, table, i)));
    for (size_t i = 0; i < count; i++)
        if (has_role(&table->descriptions.at[i], SOCKET_CONNECTED))
            TRY(fail_in_description(table, i, capture_end(context, table, i)));
    return 0;
}
