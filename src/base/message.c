#include "base/message.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/io.h"
#include "base/progress.h"
#include "base/text.h"
#include "base/wait.h"

/* A request carries the version of its meaning, and a server refuses any but its own: it would
 * ignore a field that it does not know, such as a part of a policy. Replies, and the requests that
 * are needed to get from one version to another, never change and are always of the first. */
enum { MAGIC = 0x44420000, VERSION_MASK = 0xffff, FIRST_VERSION = 1, VERSION = 3 };
/* What a server of the first version answers to a later one. */
#define FIRST_REFUSAL "malformed request, or one from another version of deltabox"
#define OLDER_SERVER                                                                               \
    "%s was started by an older deltabox. `deltabox daemon stop` saves every sandbox; each then "  \
    "resumes under this one, and a rollback brings back its processes"
enum { REQUEST_MAX = 16 << 20, REPLY_MAX = 1 << 30 };

/* A message that may not fit in a socket's buffer goes in a file in memory, its last descriptor.
 * So it arrives whole, and no server waits for a client that is stopped or whose loop is busy. */
enum { INLINE_MAX = 128 << 10 };

struct header {
    uint32_t protocol, body_size, bytes_size : 31, is_in_file : 1;
};

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int) * MESSAGE_FDS)];
};

void message_free(struct message *message)
{
    json_decref(message->body);
    vec_free(&message->bytes);
    for (size_t i = 0; i < message->fd_count; i++)
        close_fd(&message->fds[i]);
    *message = (struct message){0};
}

int send_with_fds(int socket, const void *data, size_t size, const int *fds, size_t count)
{
    union control control = {0};
    struct iovec rest = {(void *)data, size};
    struct msghdr header = {.msg_iov = &rest, .msg_iovlen = 1};
    if (count) {
        header.msg_control = &control;
        header.msg_controllen = CMSG_SPACE(sizeof(int) * count);
        control.header.cmsg_len = CMSG_LEN(sizeof(int) * count);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.space + CMSG_LEN(0), fds, sizeof(int) * count);
    }
    while (rest.iov_len) {
        ssize_t put = sendmsg(socket, &header, MSG_NOSIGNAL | wait_flag(MSG_DONTWAIT));
        if (put < 0 && wait_to_retry(socket, POLLOUT))
            continue;
        if (put < 0) {
            int result = errno == EPIPE ? fail(-ECONNRESET, "the connection was closed")
                                        : fail_errno("send a message");
            if (rest.iov_len < size)
                shutdown(socket, SHUT_WR); /* or the peer would wait for the rest for ever */
            return result;
        }
        rest = (struct iovec){(char *)rest.iov_base + put, rest.iov_len - (size_t)put};
        header.msg_controllen = 0;
    }
    return 0;
}

static int add_text(const char *text, size_t size, void *wire)
{
    buffer_add(wire, text, size);
    return 0;
}

static bool never_changes(const json_t *body)
{
    static const char *const verbs[] = {"status", "size", "stop", "remove"};
    const char *verb = json_string_value(json_object_get(body, "verb"));
    for (size_t i = 0; verb && i < COUNT(verbs); i++)
        if (strcmp(verb, verbs[i]) == 0)
            return true;
    return !verb;
}

/* Fails where a limit of this process leaves only the socket. */
static int file_of_message(char *content, size_t size)
{
    struct rlimit largest;
    if (getrlimit(RLIMIT_FSIZE, &largest) < 0 || largest.rlim_cur < size)
        return -EFBIG;
    return memory_file(&(buffer){.at = content, .count = size});
}

static int send_up_to(size_t most, int socket, const struct message *message)
{
    auto_vec buffer wire = {0};
    struct header header = {.protocol =
                                MAGIC | (never_changes(message->body) ? FIRST_VERSION : VERSION),
                            .bytes_size = (uint32_t)message->bytes.count};
    buffer_add(&wire, &header, sizeof header);
    if (json_dump_callback(message->body, add_text, &wire, JSON_COMPACT) < 0)
        return fail(-EINVAL, "names and messages must be UTF-8 text");
    if (wire.count + message->bytes.count > most)
        return fail(-E2BIG, "the message is larger than %zu MiB", most >> 20);
    header.body_size = (uint32_t)(wire.count - sizeof header);
    memcpy(wire.at, &header, sizeof header);
    buffer_add(&wire, message->bytes.at, message->bytes.count);
    auto_fd int file = wire.count > INLINE_MAX && message->fd_count < MESSAGE_FDS
                           ? file_of_message(wire.at + sizeof header, wire.count - sizeof header)
                           : -1;
    if (file < 0)
        return send_with_fds(socket, wire.at, wire.count, message->fds, message->fd_count);
    int fds[MESSAGE_FDS];
    memcpy(fds, message->fds, sizeof fds);
    fds[message->fd_count] = file;
    header.is_in_file = true;
    return send_with_fds(socket, &header, sizeof header, fds, message->fd_count + 1);
}

int message_send(int socket, const struct message *message)
{
    return send_up_to(REQUEST_MAX, socket, message);
}

static void take_fds(const struct msghdr *header, struct message *message)
{
    const struct cmsghdr *control = CMSG_FIRSTHDR(header);
    message->lost_fds |= (header->msg_flags & MSG_CTRUNC) != 0;
    if (!control || control->cmsg_type != SCM_RIGHTS)
        return;
    const int *fds = (const int *)CMSG_DATA(control);
    for (size_t i = 0; i < (control->cmsg_len - CMSG_LEN(0)) / sizeof(int); i++) {
        if (message->fd_count < MESSAGE_FDS)
            message->fds[message->fd_count++] = fds[i];
        else
            close(fds[i]);
    }
}

int receive_with_fds(int socket, void *data, size_t size, struct message *message)
{
    for (size_t done = 0; done < size;) {
        union control control;
        struct iovec rest = {(char *)data + done, size - done};
        struct msghdr header = {.msg_iov = &rest,
                                .msg_iovlen = 1,
                                .msg_control = &control,
                                .msg_controllen = sizeof control};
        ssize_t got = recvmsg(socket, &header, MSG_CMSG_CLOEXEC | wait_flag(MSG_DONTWAIT));
        if (got < 0 && wait_to_retry(socket, POLLIN))
            continue;
        if (got < 0 && errno == EAGAIN)
            return fail(-EBADMSG, "malformed request: it stops short");
        if (got <= 0)
            return fail(-ECONNRESET, "the connection was closed");
        take_fds(&header, message);
        done += (size_t)got;
    }
    return 0;
}

static int fail_lost_fds(void)
{
    return fail(-EMFILE, "cannot receive a descriptor: %s; raise `ulimit -n`", strerror(EMFILE));
}

static int read_from_file(char *content, size_t size, struct message *message)
{
    if (message->lost_fds)
        return fail_lost_fds();
    auto_fd int file = message->fd_count ? take_fd(&message->fds[--message->fd_count]) : -1;
    /* Only a file in memory has seals. Reading any other could wait for ever. */
    if (fcntl(file, F_GET_SEALS) < 0 || pread(file, content, size, 0) != (ssize_t)size)
        return fail(-EBADMSG, "malformed request: its file is missing or short");
    return 0;
}

static int receive_up_to(size_t most, int socket, struct message *message)
{
    struct header header;
    TRY(receive_with_fds(socket, &header, sizeof header, message));
    size_t size = (size_t)header.body_size + header.bytes_size;
    if ((header.protocol & ~(uint32_t)VERSION_MASK) != MAGIC || size > most)
        return fail(-EBADMSG, "malformed request: it has a bad header");
    message->version = header.protocol & VERSION_MASK;
    auto_free char *wire = allocate(size, 1);
    TRY(header.is_in_file ? read_from_file(wire, size, message)
                          : receive_with_fds(socket, wire, size, message));
    message->body = json_loadb(wire, header.body_size, 0, NULL);
    if (!json_is_object(message->body))
        return fail(-EBADMSG, "malformed request: its body is not a JSON object");
    buffer_add(&message->bytes, wire + header.body_size, header.bytes_size);
    return 0;
}

int message_receive(int socket, struct message *message)
{
    return receive_up_to(REQUEST_MAX, socket, message);
}

int message_check_version(const struct message *request, const char *server)
{
    if (request->version == VERSION || never_changes(request->body))
        return 0;
    if (request->version > VERSION)
        return fail(-EPROTONOSUPPORT, OLDER_SERVER, server);
    return fail(-EPROTO,
                "%s was started by a newer deltabox than this command or library. Upgrade that, or "
                "give it a store of its own with DELTABOX_HOME",
                server);
}

int message_unpack(const struct message *message, const char *format, ...)
{
    json_error_t error;
    va_list args;
    va_start(args, format);
    int result = json_vunpack_ex(message->body, &error, 0, format, args);
    va_end(args);
    return result < 0 ? fail(-EBADMSG, "malformed request: %s", error.text) : 0;
}

int message_reply(int socket, int result, struct message *reply)
{
    if (result < 0) {
        auto_message struct message failure = {
            .body = json_pack("{si so}", "errno", -result, "error", printable_json(error_text()))};
        return message_send(socket, &failure);
    }
    auto_message struct message empty = {0};
    reply = reply ? reply : &empty;
    if (!reply->body)
        reply->body = json_object();
    result = send_up_to(REPLY_MAX, socket, reply);
    return result == -E2BIG || result == -EINVAL ? message_reply(socket, result, NULL) : result;
}

int message_await(int socket, struct message *reply)
{
    TRY(receive_up_to(REPLY_MAX, socket, reply));
    struct progress progress;
    json_int_t done, total;
    while (!json_unpack(reply->body, "{s[sII]}", "progress", &progress.what, &done, &total)) {
        progress.done = (uint64_t)done;
        progress.total = (uint64_t)total;
        if (progress_hook)
            progress_hook(&progress);
        message_free(reply);
        TRY(receive_up_to(REPLY_MAX, socket, reply));
    }
    if (reply->lost_fds)
        return fail_lost_fds();
    const char *error = json_string_value(json_object_get(reply->body, "error"));
    int code = (int)json_integer_value(json_object_get(reply->body, "errno"));
    if (error && strcmp(error, FIRST_REFUSAL) == 0)
        return fail(-EPROTONOSUPPORT, OLDER_SERVER, "the sandbox");
    return error ? fail(code > 0 ? -code : -EIO, "%s", error) : 0;
}

int message_call(int socket, const struct message *request, struct message *reply)
{
    TRY(message_send(socket, request));
    return message_await(socket, reply);
}

static int socket_for(int dir, const char *name, struct sockaddr_un *address)
{
    address->sun_family = AF_UNIX;
    format_into(address->sun_path, sizeof address->sun_path, "/proc/self/fd/%d/%s", dir, name);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | wait_flag(SOCK_NONBLOCK), 0);
    return fd < 0 ? fail_errno("make a socket") : fd;
}

int socket_listen(int dir, const char *name)
{
    struct sockaddr_un address = {0};
    auto_fd int fd = socket_for(dir, name, &address);
    TRY(fd);
    unlinkat(dir, name, 0);
    if (bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0)
        return fail_errno("listen on %s", name);
    return take_fd(&fd);
}

int socket_connect(int dir, const char *name)
{
    struct sockaddr_un address = {0};
    auto_fd int fd = socket_for(dir, name, &address);
    TRY(fd);
    while (connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        if (!wait_to_retry(fd, 0))
            return fail_errno("connect to %s", name);
    /* A blocking call may be the next to use it. */
    if (wait_flag(SOCK_NONBLOCK))
        fcntl(fd, F_SETFL, 0);
    return take_fd(&fd);
}

int socket_accept(int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return fail_errno("accept a client");
    /* Servers have one thread, which a client that stalls in mid-message must not hold. */
    struct timeval patience = {.tv_sec = 2};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    return fd;
}
