/* What waits in a socket: bytes or datagrams, with their senders and passed descriptors. */
#include <poll.h>

#include "base/io.h"
#include "proc/fd/socket/socket.h"

enum { MESSAGE_BYTES_MAX = 1 << 20, PASSED_MAX = 253 };

/* Followed by the bytes. */
struct waiting {
    uint32_t size, passed;
    struct address from;
};

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(PASSED_MAX * sizeof(int)) + 256];
};

static int adopt_passed(const struct fd_context *context, struct fd_table *table,
                        struct description *description, struct msghdr *message)
{
    int result = 0;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        const int *fds = (const int *)CMSG_DATA(part);
        bool has_fds = part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_RIGHTS;
        for (size_t i = 0; has_fds && i < (part->cmsg_len - CMSG_LEN(0)) / sizeof *fds; i++) {
            if (result < 0)
                close(fds[i]);
            else if ((result = context->adopt(context, table, fds[i])) >= 0)
                vec_push(&description->passed, result);
        }
    }
    return result < 0 ? result : 0;
}

void socket_add_waiting(struct description *description, const char *bytes, size_t size)
{
    buffer_add(&description->state, &(struct waiting){.size = (uint32_t)size},
               sizeof(struct waiting));
    buffer_add(&description->state, bytes, size);
}

size_t socket_waiting_bytes(const struct description *description)
{
    size_t heads = sizeof(struct socket_state) + sizeof(struct waiting);
    return description->state.count > heads ? description->state.count - heads : 0;
}

/* Returns one more than the size of a message, or 0 if there is none. */
static int peek(const struct fd_context *context, struct fd_table *table,
                struct description *description, int fd)
{
    static char bytes[MESSAGE_BYTES_MAX];
    union control control;
    struct waiting waiting = {0};
    struct msghdr message = {&waiting.from.storage,
                             sizeof waiting.from.storage,
                             &(struct iovec){bytes, sizeof bytes},
                             1,
                             &control,
                             sizeof control,
                             0};
    ssize_t got = recvmsg(fd, &message, MSG_PEEK | MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (got < 0 || (got == 0 && socket_state(description)->type != SOCK_DGRAM))
        return 0;
    size_t before = description->passed.count;
    TRY(adopt_passed(context, table, description, &message));
    if (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC))
        return fail(-EAGAIN, "a message of more than 1 MiB waits in it");
    waiting.size = (uint32_t)got;
    waiting.passed = (uint32_t)(description->passed.count - before);
    waiting.from.size = message.msg_namelen;
    buffer_add(&description->state, &waiting, sizeof waiting);
    buffer_add(&description->state, bytes, waiting.size);
    return (int)got + 1;
}

int socket_capture_queue(const struct fd_context *context, struct fd_table *table,
                         struct description *description, int fd)
{
    const struct socket_state *state = socket_state(description);
    struct pollfd readable = {.fd = fd, .events = POLLIN};
    size_t pending = pipe_pending(fd);
    if (!pending &&
        (state->type != SOCK_DGRAM || poll(&readable, 1, 0) <= 0 || !(readable.revents & POLLIN)))
        return 0;
    bool is_stream = state->type == SOCK_STREAM;
    /* With an offset, each peek goes on where the last one ended. */
    int offset = -1, result;
    getsockopt(fd, SOL_SOCKET, SO_PEEK_OFF, &offset, &(socklen_t){sizeof offset});
    if (setsockopt(fd, SOL_SOCKET, SO_PEEK_OFF, &(int){0}, sizeof(int)) < 0)
        return fail_errno("look into it");
    /* A look past the end of a stream would take its error. */
    while ((result = peek(context, table, description, fd)) > 0 &&
           (!is_stream || (pending -= (size_t)result - 1)))
        ;
    setsockopt(fd, SOL_SOCKET, SO_PEEK_OFF, &offset, sizeof offset);
    return result < 0 ? result : 0;
}

static void attach_passed(const struct fd_context *context, const int *passed, size_t count,
                          struct msghdr *message)
{
    struct cmsghdr *header = message->msg_control;
    *header = (struct cmsghdr){CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    for (size_t i = 0; i < count; i++)
        ((int *)CMSG_DATA(header))[i] = context->made[passed[i]];
    message->msg_controllen = CMSG_SPACE(count * sizeof(int));
}

/* The socket that has a sender's name, if that is among those just made. */
static int find_sender(const struct fd_context *context, const struct fd_table *table,
                       const struct description *receiver, const struct address *name)
{
    for (size_t i = 0; name->size > sizeof(sa_family_t) && i < table->descriptions.count; i++) {
        const struct description *each = &table->descriptions.at[i];
        if (each->kind == receiver->kind && socket_state(each)->type == SOCK_DGRAM &&
            socket_state(each)->local.size == name->size &&
            memcmp(&socket_state(each)->local.storage, &name->storage, name->size) == 0)
            return context->made[i];
    }
    return -1;
}

int socket_sender(const struct fd_context *context, const struct fd_table *table,
                  const struct description *description)
{
    unsigned role = socket_state(description)->role;
    if (role != SOCKET_CONNECTED && role != SOCKET_UNACCEPTED)
        return -1;
    return description->peer < 0 ? context->lost_peers[description - table->descriptions.at]
                                 : context->made[description->peer];
}

/* The sender's buffer may have been larger when it sent this. */
static int send_whole(int sender, struct msghdr *message)
{
    struct iovec *bytes = message->msg_iov;
    ssize_t put = sendmsg(sender, message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (put == (ssize_t)bytes->iov_len)
        return 0;
    if (put > 0) {
        *bytes = (struct iovec){(char *)bytes->iov_base + put, bytes->iov_len - (size_t)put};
        message->msg_controllen = 0;
    }
    struct buffer_size size = socket_buffer_size(sender, SO_SNDBUF);
    socket_set_number(sender, SOL_SOCKET, SO_SNDBUF, INT_MAX / 2);
    put = sendmsg(sender, message, MSG_DONTWAIT | MSG_NOSIGNAL);
    socket_return_to_size(sender, size);
    return put == (ssize_t)bytes->iov_len ? 0
                                          : fail(-ENOBUFS, "what was waiting in it does not fit");
}

int socket_send_waiting(const struct fd_context *context, const struct fd_table *table,
                        const struct description *description, int sender, datagram_sender *send)
{
    const buffer *state = &description->state;
    struct waiting waiting;
    for (size_t at = sizeof(struct socket_state), passed = 0;
         at + sizeof waiting <= state->count;) {
        memcpy(&waiting, state->at + at, sizeof waiting);
        at += sizeof waiting;
        if (waiting.size > state->count - at || waiting.passed > PASSED_MAX ||
            waiting.passed > description->passed.count - passed ||
            waiting.from.size > sizeof waiting.from.storage)
            return fail(-EBADMSG, "what was waiting in it is damaged");
        union control control = {0};
        struct msghdr message = {.msg_iov = &(struct iovec){state->at + at, waiting.size},
                                 .msg_iovlen = 1,
                                 .msg_control = &control};
        if (waiting.passed)
            attach_passed(context, description->passed.at + passed, waiting.passed, &message);
        if (sender < 0 && send)
            TRY(send(context, table, description,
                     find_sender(context, table, description, &waiting.from), &waiting.from,
                     &message));
        else
            TRY(send_whole(sender, &message));
        at += waiting.size;
        passed += waiting.passed;
    }
    return 0;
}
