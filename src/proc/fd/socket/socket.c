#include "proc/fd/socket/socket.h"

#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <sys/xattr.h>

#include "base/io.h"

/* All lie in one mount of the kernel's own. */
bool socket_has_info(const char *info)
{
    static struct statx sample;
    if (!sample.stx_mnt_id) {
        auto_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &sample);
    }
    const char *mount = strstr(info, "\nmnt_id:");
    return mount && strtoull(mount + strlen("\nmnt_id:"), NULL, 10) == sample.stx_mnt_id;
}

int socket_family(int fd, char protocol[32])
{
    static const struct {
        const char *protocol;
        int family;
    } known[] = {{"UNIX", AF_UNIX},      {"UNIX-STREAM", AF_UNIX}, {"TCP", AF_INET},
                 {"TCPv6", AF_INET},     {"UDP", AF_INET},         {"UDPv6", AF_INET},
                 {"NETLINK", AF_NETLINK}};
    memset(protocol, 0, 32);
    fgetxattr(fd, "system.sockprotoname", protocol, 31);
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

int socket_capture(const struct fd_context *context, struct description *description)
{
    int fd = description_borrow(description);
    TRY(fd);
    struct socket_state state = {.family = socket_number(fd, SOL_SOCKET, SO_DOMAIN),
                                 .type = socket_number(fd, SOL_SOCKET, SO_TYPE)};
    get_address(fd, &state.local, false);
    get_address(fd, &state.remote, true);
    buffer_add(&description->state, &state, sizeof state);
    socket_read_options(context, description, fd);
    return fd;
}

size_t socket_add_unaccepted(struct fd_table *table, size_t listener, int client)
{
    const struct description *from = &table->descriptions.at[listener];
    struct socket_state state = {.family = socket_state(from)->family,
                                 .type = socket_state(from)->type,
                                 .role = SOCKET_UNACCEPTED};
    struct description waiting = {.kind = from->kind,
                                  .path = copy_string("socket:"),
                                  .info = copy_string(""),
                                  .mode = from->mode,
                                  .user = from->user,
                                  .group = from->group,
                                  .flags = O_RDWR,
                                  .peer = client,
                                  .channel = -1,
                                  .holder_pid = from->holder_pid,
                                  .fd = -1};
    buffer_add(&waiting.state, &state, sizeof state);
    size_t index = vec_push(&table->descriptions, waiting);
    vec_push(&table->descriptions.at[listener].passed, (int)index);
    if (client >= 0)
        table->descriptions.at[client].peer = (int)index;
    return index;
}

int socket_enter_network(const struct jail *jail)
{
    if (setns(jail->pidfd, CLONE_NEWNET) < 0)
        return fail_errno("enter the sandbox's network");
    return 0;
}

int socket_new(const struct fd_context *context, const struct description *description)
{
    const struct socket_state *state = socket_state(description);
    TRY(socket_enter_network(context->jail));
    int fd = socket(state->family, state->type | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return fail_errno("make a socket");
    /* Only sockets of one user can share a port. */
    description_give(description, fd);
    return fd;
}

void socket_adopt_pair(const struct fd_context *context, const struct fd_table *table,
                       const struct description *description, int own, int other)
{
    ptrdiff_t index = description - table->descriptions.at;
    context->made[index] = own;
    *(description->peer < 0 ? &context->lost_peers[index] : &context->made[description->peer]) =
        other;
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
    return saved->state.count == sizeof *was && !saved->stream.size && !saved->passed.count &&
           !was->sent_end && !was->read_end && buffers_equal(&saved->options, &live->options) &&
           was->family == now->family && was->type == now->type && was->role == now->role &&
           was->backlog == now->backlog &&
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
