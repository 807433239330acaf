#include "proc/fd/socket/tcp.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <poll.h>

#include "base/io.h"
#include "store/page_io.h"

/* A longer stream is kept as pages, which the next checkpoint shares. */
enum { INLINE_MAX = 16 << 10, STREAM_MAX = 128 << 20 };

struct tcp_info tcp_info_of(int fd)
{
    struct tcp_info info = {0};
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info;
}

bool tcp_is_open_to_peer(const struct tcp_info *info)
{
    return info->tcpi_state == ESTABLISHED || info->tcpi_state == FIN_WAIT_1 ||
           info->tcpi_state == FIN_WAIT_2;
}

/* These settings are of the network namespace that the keeper is in. */
static int raise_setting(const struct jail *jail, const char *name, bool also_default, buffer *old)
{
    const char *path = SHORT_TEXT("/proc/sys/net/ipv4/%s", name);
    TRY(socket_enter_network(jail));
    TRY(read_file(AT_FDCWD, path, old));
    char *at;
    long least = strtol(old->at, &at, 10), usual = strtol(at, NULL, 10);
    return write_file(
        AT_FDCWD, path,
        SHORT_TEXT("%ld %ld %d", least, also_default ? 4L * STREAM_MAX : usual, 4 * STREAM_MAX));
}

static void lower_setting(const char *name, buffer *old)
{
    if (old->count)
        write_file(AT_FDCWD, SHORT_TEXT("/proc/sys/net/ipv4/%s", name), old->at);
    vec_free(old);
}

int tcp_widen(const struct jail *jail, buffer *setting)
{
    return raise_setting(jail, "tcp_wmem", true, setting);
}

void tcp_narrow(buffer *setting)
{
    lower_setting("tcp_wmem", setting);
}

void tcp_return_to_normal(int fd)
{
    enum { USUAL = 2 << 20 };
    struct buffer_size size = socket_buffer_size(fd, SO_SNDBUF);
    if (size.bytes < STREAM_MAX)
        return;
    size.bytes = USUAL;
    socket_return_to_size(fd, size);
}

/* Asking to be woken only for much is the one way to a large buffer that needs no real root. */
static int make_room(const struct jail *jail, int fd)
{
    buffer setting = {0};
    int mark = socket_number(fd, SOL_SOCKET, SO_RCVLOWAT);
    int result = raise_setting(jail, "tcp_rmem", false, &setting);
    socket_set_number(fd, SOL_SOCKET, SO_BUF_LOCK, 0);
    socket_set_number(fd, SOL_SOCKET, SO_RCVLOWAT, STREAM_MAX);
    socket_set_number(fd, SOL_SOCKET, SO_RCVLOWAT, mark);
    lower_setting("tcp_rmem", &setting);
    return result;
}

static bool has_all(int fd, size_t bytes)
{
    struct tcp_info info = tcp_info_of(fd);
    return !tcp_is_open_to_peer(&info) || pipe_pending(fd) >= bytes;
}

int tcp_pull(const struct jail *jail, int fd, size_t bytes)
{
    enum { PATIENCE_NS = 500000000 };
    if (has_all(fd, bytes))
        return 0;
    struct buffer_size size = socket_buffer_size(fd, SO_RCVBUF);
    int clamp = socket_number(fd, IPPROTO_TCP, TCP_WINDOW_CLAMP), result = make_room(jail, fd);
    size_t had = 0;
    for (int64_t end = monotonic_ns() + PATIENCE_NS; result == 0 && !has_all(fd, bytes);
         usleep(50)) {
        /* A look at the data makes the kernel tell the sender of the room. */
        if (pipe_pending(fd))
            recv(fd, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT);
        socket_set_number(fd, IPPROTO_TCP, TCP_QUICKACK, 1);
        if (has_all(fd, bytes))
            break;
        if (pipe_pending(fd) != had)
            end = monotonic_ns() + PATIENCE_NS;
        had = pipe_pending(fd);
        if (monotonic_ns() > end)
            result = fail(-EAGAIN, "what its other end sent before it closed does not arrive");
    }
    socket_set_number(fd, IPPROTO_TCP, TCP_WINDOW_CLAMP, clamp);
    socket_return_to_size(fd, size);
    return result;
}

/* In repair mode a socket shows its sequence numbers, and what it has yet to send. */
struct repair {
    int fd, reuses;
};

static int repair_begin(struct repair *repair, int fd, int queue, uint32_t *sequence)
{
    *repair = (struct repair){fd, socket_number(fd, SOL_SOCKET, SO_REUSEADDR)};
    if (socket_set_number(fd, IPPROTO_TCP, TCP_REPAIR, TCP_REPAIR_ON) < 0 ||
        socket_set_number(fd, IPPROTO_TCP, TCP_REPAIR_QUEUE, queue) < 0)
        return fail_errno("look at what it has yet to send");
    *sequence = (uint32_t)socket_number(fd, IPPROTO_TCP, TCP_QUEUE_SEQ);
    return 0;
}

static void repair_end(struct repair *repair)
{
    socket_set_number(repair->fd, IPPROTO_TCP, TCP_REPAIR_QUEUE, TCP_NO_QUEUE);
    socket_set_number(repair->fd, IPPROTO_TCP, TCP_REPAIR, TCP_REPAIR_OFF_NO_WP);
    socket_set_number(repair->fd, SOL_SOCKET, SO_REUSEADDR, repair->reuses);
}

/* All that is not acknowledged, and perhaps more before it. `end` is the number that follows it. */
static int peek_unsent(int fd, buffer *bytes, uint32_t *end)
{
    enum { SEGMENT_MAX = 512 << 10 };
    int size = 0;
    struct tcp_info info = tcp_info_of(fd);
    scoped(repair_end) struct repair repair;
    TRY(repair_begin(&repair, fd, TCP_SEND_QUEUE, end));
    *end -= info.tcpi_state != ESTABLISHED && info.tcpi_state != CLOSE_WAIT; /* its FIN */
    ioctl(fd, SIOCOUTQ, &size);
    vec_reserve(bytes, (size_t)size + SEGMENT_MAX);
    ssize_t got = recv(fd, bytes->at, bytes->capacity, MSG_PEEK | MSG_DONTWAIT);
    if (got < 0)
        return fail_errno("read what it has yet to send");
    bytes->count = (size_t)got;
    return 0;
}

/* A read could take the socket's error, but not one of what it has yet to send. The count that
 * comes with that includes the FIN. */
bool tcp_has_received_end(int fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = "";
    struct msghdr message = {.msg_control = control, .msg_controllen = sizeof control};
    int was_counting = socket_number(fd, IPPROTO_TCP, TCP_INQ), count = 0;
    uint32_t sequence;
    scoped(repair_end) struct repair repair;
    if (repair_begin(&repair, fd, TCP_SEND_QUEUE, &sequence) < 0)
        return false;
    socket_set_number(fd, IPPROTO_TCP, TCP_INQ, 1);
    if (recvmsg(fd, &message, MSG_PEEK | MSG_DONTWAIT) >= 0 && CMSG_FIRSTHDR(&message))
        memcpy(&count, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof count);
    socket_set_number(fd, IPPROTO_TCP, TCP_INQ, was_counting);
    return (size_t)count > pipe_pending(fd);
}

/* The kernel's timers can move more in at any moment, so the two must agree. */
static int measure_received(int fd, size_t *pending, uint32_t *end)
{
    do {
        scoped(repair_end) struct repair repair;
        *pending = pipe_pending(fd);
        TRY(repair_begin(&repair, fd, TCP_RECV_QUEUE, end));
    } while (*pending != pipe_pending(fd));
    return 0;
}

static int peek_received(int fd, size_t size, buffer *bytes)
{
    int at_mark = 0, offset = -1;
    struct pollfd urgent = {.fd = fd, .events = POLLPRI};
    if (poll(&urgent, 1, 0) > 0 && urgent.revents & POLLPRI)
        return fail(-EAGAIN, "it has urgent data");
    if (!size)
        return ioctl(fd, SIOCATMARK, &at_mark) == 0 && at_mark ? fail(-EAGAIN, "it has urgent data")
                                                               : 0;
    vec_reserve(bytes, size);
    getsockopt(fd, SOL_SOCKET, SO_PEEK_OFF, &offset, &(socklen_t){sizeof offset});
    if (offset >= 0)
        socket_set_number(fd, SOL_SOCKET, SO_PEEK_OFF, -1);
    ssize_t got = recv(fd, bytes->at, size, MSG_PEEK | MSG_DONTWAIT);
    if (offset >= 0)
        socket_set_number(fd, SOL_SOCKET, SO_PEEK_OFF, offset);
    bytes->count = size;
    return got == (ssize_t)size ? 0 : fail(-EAGAIN, "it has urgent data");
}

/* Pages lie at the stream's own offsets. */
static int keep_pages(const struct fd_context *context, struct description *receiver,
                      const buffer *bytes, uint64_t start)
{
    struct stream_part *part = &receiver->stream;
    for (size_t i = 0; context->earlier && i < context->earlier->descriptions.count; i++) {
        const struct description *earlier = &context->earlier->descriptions.at[i];
        if (earlier->stream.size && earlier->inode == receiver->inode && !part->pages)
            part->pages = pages_hold(earlier->stream.pages);
    }
    uint64_t end = start + bytes->count, at = start & -PAGE_BYTES;
    part->start = start;
    part->size = bytes->count;
    pages_clear(&part->pages, 0, at);
    for (; at < end; at += PAGE_BYTES) {
        char page[PAGE_BYTES] = "";
        uint64_t from = at < start ? start : at, to = at + PAGE_BYTES < end ? at + PAGE_BYTES : end;
        memcpy(page + (from - at), bytes->at + (from - start), to - from);
        TRY(pages_keep(context->processes->store, &part->pages, at, page));
    }
    pages_clear(&part->pages, at, PAGES_END);
    return 0;
}

int tcp_keep_stream(const struct fd_context *context, struct description *receiver,
                    const buffer *bytes, uint64_t start)
{
    if (bytes->count > STREAM_MAX)
        return fail(-EAGAIN, "more than %d MiB are on their way to it", STREAM_MAX >> 20);
    if (bytes->count > INLINE_MAX)
        return keep_pages(context, receiver, bytes, start % (PAGES_END / 2));
    if (bytes->count)
        socket_add_waiting(receiver, bytes->at, bytes->count);
    return 0;
}

/* The sender is read first: what leaves it after that is in the receiver. */
int tcp_capture_stream(const struct fd_context *context, struct description *receiver, int fd,
                       int sender)
{
    auto_vec buffer unsent = {0};
    auto_vec buffer bytes = {0};
    uint32_t sent_end = 0, received_end = 0;
    size_t pending = 0;
    if (sender >= 0)
        TRY(peek_unsent(sender, &unsent, &sent_end));
    if (sender >= 0 && fd >= 0)
        TRY(measure_received(fd, &pending, &received_end));
    else if (fd >= 0)
        pending = pipe_pending(fd);
    if (fd >= 0)
        TRY(peek_received(fd, pending, &bytes));
    int64_t missing = fd < 0 ? (int64_t)unsent.count : (int32_t)(sent_end - received_end);
    if (missing > (int64_t)unsent.count)
        return fail(-EAGAIN, "some of what was sent to it is nowhere to be seen");
    if (missing > 0)
        buffer_add(&bytes, unsent.at + unsent.count - missing, (size_t)missing);
    bool is_long = fd >= 0 && bytes.count > INLINE_MAX;
    return tcp_keep_stream(context, receiver, &bytes,
                           is_long ? tcp_info_of(fd).tcpi_bytes_received - pipe_pending(fd) : 0);
}

size_t tcp_stream_size(const struct description *receiver)
{
    return receiver->stream.size + socket_waiting_bytes(receiver);
}

int tcp_send_stream(const struct description *receiver, int sender)
{
    const struct stream_part *part = &receiver->stream;
    for (uint64_t at = part->start, end = at + part->size; at < end;) {
        struct iovec pieces[256];
        struct msghdr message = {.msg_iov = pieces};
        uint64_t first = at;
        for (; at < end && message.msg_iovlen < COUNT(pieces); at = (at | (PAGE_BYTES - 1)) + 1) {
            page_id id = pages_get(part->pages, at & -PAGE_BYTES);
            uint64_t room = PAGE_BYTES - at % PAGE_BYTES;
            if (id <= PAGE_UNKNOWN)
                return fail(-EBADMSG, "what was waiting in it is damaged");
            pieces[message.msg_iovlen++] =
                (struct iovec){(char *)pages_bytes(part->pages, id) + at % PAGE_BYTES,
                               room < end - at ? room : end - at};
        }
        if (sendmsg(sender, &message, MSG_DONTWAIT | MSG_NOSIGNAL) !=
            (ssize_t)((at < end ? at : end) - first))
            return fail(-ENOBUFS, "what was waiting in it does not fit");
    }
    return 0;
}
