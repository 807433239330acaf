/* Netlink sockets, while nothing waits in them. A sandbox's network never changes, so one that
 * listens for changes hears nothing. */
#include <linux/netlink.h>
#include <poll.h>

#include "base/io.h"
#include "proc/fd/socket/socket.h"
#include "proc/state/credentials.h"

/* Its state is a socket_state, with the protocol in `link`, and then this. */
struct groups {
    uint32_t bits[32];
};

static bool netlink_matches(const struct description *description)
{
    return description->family == AF_NETLINK;
}

static int netlink_capture(const struct fd_context *context, struct fd_table *table,
                           struct description *description)
{
    (void)table;
    struct groups groups = {0};
    auto_fd int fd = socket_capture(context, description);
    TRY(fd);
    if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) > 0)
        return fail(-EAGAIN, "an answer waits in it to be read");
    socket_state(description)->link = (uint32_t)socket_number(fd, SOL_SOCKET, SO_PROTOCOL);
    getsockopt(fd, SOL_NETLINK, NETLINK_LIST_MEMBERSHIPS, &groups, &(socklen_t){sizeof groups});
    buffer_add(&description->state, &groups, sizeof groups);
    return 0;
}

static int set_up(const struct description *description, int fd)
{
    const struct socket_state *state = socket_state(description);
    const struct sockaddr_nl *local = (const void *)&state->local.storage,
                             *remote = (const void *)&state->remote.storage;
    struct groups groups = {0};
    if (description->state.count == sizeof *state + sizeof groups)
        memcpy(&groups, state + 1, sizeof groups);
    if (local->nl_pid && bind(fd, &state->local.any, sizeof *local) < 0)
        return fail_errno("bind");
    if ((remote->nl_pid || remote->nl_groups) &&
        connect(fd, &state->remote.any, sizeof *remote) < 0)
        return fail_errno("connect");
    for (int i = 0; i < (int)COUNT(groups.bits) * 32; i++)
        if (groups.bits[i / 32] >> i % 32 & 1 &&
            socket_set_number(fd, SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, i + 1) < 0)
            return fail_errno("join group %d", i + 1);
    socket_set_options(description, fd, false);
    return 0;
}

/* Whoever holds one may do what its maker might. */
static int netlink_create(const struct fd_context *context, const struct fd_table *table,
                          const struct description *description)
{
    (void)table;
    const struct socket_state *state = socket_state(description);
    TRY(socket_enter_network(context->jail));
    scoped(capabilities_take_back) struct capabilities own;
    TRY(capabilities_set_aside(&own));
    auto_fd int fd = socket(AF_NETLINK, state->type | SOCK_CLOEXEC, (int)state->link);
    TRY(fd < 0 ? fail_errno("make a socket") : set_up(description, fd));
    return take_fd(&fd);
}

static bool netlink_equal(const struct fd_context *context, const struct fd_table *table,
                          const struct description *saved, struct description *live)
{
    (void)table;
    return netlink_capture(context, NULL, live) == 0 &&
           buffers_equal(&saved->state, &live->state) &&
           buffers_equal(&saved->options, &live->options);
}

const struct fd_kind netlink_kind = {"a netlink socket", netlink_matches, netlink_capture,
                                     netlink_create, .equal = netlink_equal};
