/* Unix sockets. A connection comes back as a socket pair, without the names of its ends. */
#include "proc/fd/socket/unix.h"

#include <poll.h>
#include <sys/un.h>

#include "base/io.h"
#include "proc/fd/socket/unix_diag.h"

enum { LISTENING = 10, SHUT_READING = 1, SHUT_WRITING = 2 };

static bool unix_matches(const struct description *description)
{
    return description->family == AF_UNIX;
}

static int capture_loose(const struct fd_context *context, struct fd_table *table,
                         struct description *description, int fd, const struct diagnosis *own)
{
    struct socket_state *state = socket_state(description);
    state->role = own->state == LISTENING ? SOCKET_LISTENING : SOCKET_LOOSE;
    state->backlog = (int)own->queues.udiag_wqueue;
    state->link = own->peer;
    if (state->link && !unix_has_name(&state->remote))
        return fail(-ENOTSUP, "it is connected to a socket that has no name");
    TRY(unix_capture_name(context, description, fd));
    description->has_input = own->callers.count;
    if (state->role == SOCKET_LISTENING)
        return 0;
    if (own->queues.udiag_rqueue && !unix_has_name(&state->local))
        return fail(-EAGAIN, "a datagram waits in it");
    return socket_capture_queue(context, table, description, fd);
}

/* An end whose peer closed with something unread has an error, which only a stream keeps from a
 * look at its messages. */
static int capture_connected(const struct fd_context *context, struct fd_table *table,
                             struct description *description, int fd)
{
    struct socket_state *state = socket_state(description);
    struct pollfd events = {.fd = fd};
    state->has_error = !state->link && poll(&events, 1, 0) > 0 && events.revents & POLLERR;
    if (state->has_error && state->type != SOCK_STREAM)
        return pipe_pending(fd) ? fail(-EAGAIN, "an error waits in it to be read") : 0;
    return socket_capture_queue(context, table, description, fd);
}

static int unix_capture(const struct fd_context *context, struct fd_table *table,
                        struct description *description)
{
    struct diagnosis own = {0};
    struct diagnosis other = {0};
    auto_fd int fd = socket_capture(context, description);
    TRY(fd);
    TRY(unix_diag_find(context->diag, context->jail, description->inode, &own));
    struct socket_state *state = socket_state(description);
    if (own.peer && state->type == SOCK_DGRAM)
        TRY(unix_diag_find(context->diag, context->jail, own.peer, &other));
    /* Datagram sockets are a pair only if neither has a name by which others could reach it. */
    bool connected = state->type != SOCK_DGRAM
                         ? state->remote.size > 0
                         : state->remote.size && !unix_has_name(&state->remote) &&
                               !unix_has_name(&state->local) &&
                               (!own.peer || other.peer == description->inode);
    state->sent_end = own.shutdown & SHUT_WRITING;
    state->read_end = own.shutdown & SHUT_READING && state->type == SOCK_DGRAM;
    if (!connected)
        return capture_loose(context, table, description, fd, &own);
    bool accepted = own.peer || state->type == SOCK_DGRAM || own.shutdown & SHUT_READING;
    state->role = accepted ? SOCKET_CONNECTED : SOCKET_PENDING;
    state->link = own.peer;
    return capture_connected(context, table, description, fd);
}

/* The ends of a connection would come back without names, so those do not count. */
static bool unix_equal(const struct fd_context *context, const struct fd_table *table,
                       const struct description *saved, struct description *live)
{
    struct diagnosis own = {0};
    auto_fd int fd = socket_capture(context, live);
    if (fd < 0 || unix_diag_find(context->diag, context->jail, live->inode, &own) < 0 ||
        own.shutdown)
        return false;
    struct socket_state *was = socket_state(saved), *now = socket_state(live);
    now->role = own.state == LISTENING ? SOCKET_LISTENING : SOCKET_CONNECTED;
    now->backlog = own.state == LISTENING ? (int)own.queues.udiag_wqueue : 0;
    if (!socket_is_as_saved(saved, live, fd))
        return false;
    if (now->role == SOCKET_CONNECTED)
        return own.peer == table->descriptions.at[live->peer].inode;
    return was->local.size == now->local.size &&
           memcmp(&was->local.storage, &now->local.storage, was->local.size) == 0 &&
           unix_has_saved_file(context, saved, fd);
}

static int by_inode(const void *a, const void *b)
{
    ino_t first = (*(struct description *const *)a)->inode,
          second = (*(struct description *const *)b)->inode;
    return (first > second) - (first < second);
}

static void pair_ends(struct fd_table *table)
{
    auto_vec VEC(struct description *) sockets = {0};
    vec_each(description, &table->descriptions)
        if (description->kind == &unix_kind)
            vec_push(&sockets, description);
    if (sockets.count)
        qsort(sockets.at, sockets.count, sizeof *sockets.at, by_inode);
    vec_each(each, &sockets) {
        const struct description *key = &(struct description){.inode = socket_state(*each)->link};
        struct description **peer = bsearch(&key, sockets.at, sockets.count, sizeof key, by_inode);
        if (peer)
            (*each)->peer = (int)(*peer - table->descriptions.at);
    }
}

int unix_pair_up(const struct fd_context *context, struct fd_table *table)
{
    pair_ends(table);
    for (size_t i = 0, count = table->descriptions.count; i < count; i++)
        if (table->descriptions.at[i].kind == &unix_kind && table->descriptions.at[i].has_input)
            TRY(fail_in_description(table, i, unix_capture_backlog(context, table, i)));
    /* One that waits for a listener which is not saved comes back closed. */
    vec_each(each, &table->descriptions)
        if (each->kind == &unix_kind && socket_state(each)->role == SOCKET_PENDING &&
            each->peer < 0)
            socket_state(each)->role = SOCKET_CONNECTED;
    return 0;
}

static int unix_prepare(const struct fd_context *context, const struct fd_table *table,
                        const struct description *description)
{
    const struct socket_state *state = socket_state(description);
    int ends[2];
    if (state->role != SOCKET_CONNECTED || context->made[description - table->descriptions.at] >= 0)
        return 0;
    TRY(socket_enter_network(context->jail));
    TRY(socket_pair(state->type, ends));
    description_give(description, ends[0]);
    description_give(description->peer < 0 ? description : description_peer(table, description),
                     ends[1]);
    socket_adopt_pair(context, table, description, ends[0], ends[1]);
    return 0;
}

static int unix_create(const struct fd_context *context, const struct fd_table *table,
                       const struct description *description)
{
    const struct socket_state *state = socket_state(description);
    auto_fd int fd = socket_new(context, description);
    TRY(fd);
    if (state->role == SOCKET_UNACCEPTED && description->peer < 0)
        TRY(context->lost_peers[description - table->descriptions.at] =
                socket_new(context, description));
    if (state->role != SOCKET_PENDING)
        TRY(unix_bind(context, description, fd));
    if (state->role == SOCKET_LISTENING && listen(fd, INT_MAX) < 0)
        return fail_errno("listen");
    return take_fd(&fd);
}

/* A sender that is gone has a stand-in, with its name if that is free. */
static int send_datagram(const struct fd_context *context, const struct fd_table *table,
                         const struct description *receiver, int from, const struct address *name,
                         struct msghdr *message)
{
    auto_fd int stand_in = from >= 0 ? -1 : socket_new(context, receiver);
    if (from < 0 && unix_has_name(name))
        unix_bind_unreachable(stand_in, name);
    return unix_send_to(context->made[receiver - table->descriptions.at], receiver,
                        from < 0 ? stand_in : from, message);
}

static int call_listener(const struct fd_context *context, const struct fd_table *table,
                         const struct description *listener, int fd)
{
    vec_each(index, &listener->passed)
        TRY(unix_connect_to(fd, listener,
                            socket_sender(context, table, &table->descriptions.at[*index])));
    return 0;
}

/* A listener comes before the connections that wait in it. */
static int unix_fill(const struct fd_context *context, const struct fd_table *table,
                     const struct description *description)
{
    size_t index = (size_t)(description - table->descriptions.at);
    const struct socket_state *state = socket_state(description);
    if (state->role == SOCKET_LISTENING)
        return call_listener(context, table, description, context->made[index]);
    TRY(socket_send_waiting(context, table, description, socket_sender(context, table, description),
                            send_datagram));
    if (state->has_error)
        send(context->made[index], "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    close_fd(&context->lost_peers[index]);
    return 0;
}

static int unix_complete(const struct fd_context *context, const struct fd_table *table,
                         const struct description *description, int fd)
{
    const struct socket_state *state = socket_state(description);
    const struct description *peer = description_peer(table, description);
    bool is_connected = state->role == SOCKET_CONNECTED || state->role == SOCKET_UNACCEPTED ||
                        (peer && socket_state(peer)->role == SOCKET_UNACCEPTED);
    if (peer && !is_connected)
        TRY(unix_connect_to(context->made[description->peer], peer, fd));
    /* A datagram socket stays connected to a receiver that has gone, which cannot be repeated. */
    else if (state->role == SOCKET_LOOSE && state->remote.size)
        unix_connect_by_name(context->jail, &state->remote, fd);
    if (state->role == SOCKET_LISTENING && listen(fd, state->backlog) < 0)
        return fail_errno("listen");
    if (state->read_end)
        shutdown(fd, SHUT_RD);
    if (state->sent_end)
        shutdown(fd, SHUT_WR);
    socket_set_options(description, fd, false);
    return 0;
}

const struct fd_kind unix_kind = {"a unix socket",
                                  unix_matches,
                                  unix_capture,
                                  unix_create,
                                  .prepare = unix_prepare,
                                  .fill = unix_fill,
                                  .complete = unix_complete,
                                  .equal = unix_equal};
