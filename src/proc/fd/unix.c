/* Unix sockets. A connection comes back as a socket pair, without the names of its ends. */
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <sys/ioctl.h>
#include <sys/un.h>

#include "base/io.h"
#include "proc/fd/socket.h"

#define OPEN_BOUND_FILE 0x89e0 /* SIOCUNIXFILE */
enum { LISTENING = 10, SHUT_READING = 1, SHUT_WRITING = 2 };

struct diagnosis {
    uint32_t state, peer, shutdown;
    struct unix_diag_rqlen queues;
};

static bool unix_claims(const struct description *description)
{
    return socket_family(description) == AF_UNIX;
}

static int diagnose(const struct jail *jail, ino_t inode, struct diagnosis *found)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } request = {{sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
                 {AF_UNIX,
                  0,
                  0,
                  UINT32_MAX,
                  (uint32_t)inode,
                  UDIAG_SHOW_PEER | UDIAG_SHOW_RQLEN,
                  {UINT32_MAX, UINT32_MAX}}};
    union {
        struct nlmsghdr header;
        char space[512];
    } reply;
    TRY(socket_enter_network(jail));
    auto_fd int link = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (link < 0 || send(link, &request, sizeof request, 0) < 0 ||
        recv(link, &reply, sizeof reply, 0) < 0 || reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return fail(-ENOTSUP, "the kernel does not describe it (CONFIG_UNIX_DIAG is needed)");
    const struct unix_diag_msg *message = NLMSG_DATA(&reply.header);
    *found = (struct diagnosis){.state = message->udiag_state};
    size_t left = reply.header.nlmsg_len - NLMSG_LENGTH(sizeof *message);
    for (const struct rtattr *field = (const void *)(message + 1); RTA_OK(field, left);
         field = RTA_NEXT(field, left)) {
        if (field->rta_type == UNIX_DIAG_PEER)
            memcpy(&found->peer, RTA_DATA(field), sizeof found->peer);
        else if (field->rta_type == UNIX_DIAG_RQLEN)
            memcpy(&found->queues, RTA_DATA(field), sizeof found->queues);
        else if (field->rta_type == UNIX_DIAG_SHUTDOWN)
            found->shutdown = *(const uint8_t *)RTA_DATA(field);
    }
    return 0;
}

static bool has_name(const struct address *address)
{
    return address->size > offsetof(struct sockaddr_un, sun_path);
}

static char *path_of(const struct address *address)
{
    return ((struct sockaddr_un *)&address->storage)->sun_path;
}

/* The name that it was bound by may be relative, so the file's own path takes the place of the
 * description's. */
static int capture_file(struct description *description, int fd)
{
    const struct address *local = &socket_state(description)->local;
    char path[PATH_MAX];
    if (!has_name(local) || !*path_of(local))
        return 0;
    auto_fd int file = ioctl(fd, OPEN_BOUND_FILE);
    if (file < 0)
        return fail_errno("find its file");
    TRY(read_link(AT_FDCWD, FD_PATH(file), path));
    if (path_is_deleted(path) || strcmp(strrchr(path, '/') + 1, basename(path_of(local))) != 0)
        return fail(-ENOTSUP, "its file %s was removed or renamed", path_of(local));
    free(description->path);
    description->path = copy_string(path);
    return 0;
}

static int find_peer(const struct fd_table *table, ino_t inode)
{
    for (size_t i = 0; i < table->descriptions.count; i++)
        if (table->descriptions.at[i].kind == &unix_kind &&
            table->descriptions.at[i].inode == inode)
            return (int)i;
    return -1;
}

static int unix_capture(const struct fd_context *context, struct fd_table *table,
                        struct description *description)
{
    struct diagnosis own = {0}, other = {0};
    auto_fd int fd = socket_capture(description);
    TRY(fd);
    TRY(diagnose(context->jail, description->inode, &own));
    struct socket_state *state = socket_state(description);
    if (strtol(description_field(description, "scm_fds:"), NULL, 10) > 0)
        return fail(-EAGAIN, "descriptors wait in it to be received");
    if (own.peer && state->type == SOCK_DGRAM)
        TRY(diagnose(context->jail, own.peer, &other));
    /* Datagram sockets are a pair only if neither has a name by which others could reach it. */
    bool connected = state->type != SOCK_DGRAM
                         ? state->remote.size > 0
                         : state->remote.size && !has_name(&state->remote) &&
                               !has_name(&state->local) &&
                               (!own.peer || other.peer == description->inode);
    state->sent_end = own.shutdown & SHUT_WRITING;
    state->read_end = own.shutdown & SHUT_READING && state->type == SOCK_DGRAM;
    if (!connected) {
        state->role = own.state == LISTENING ? SOCKET_LISTENING : SOCKET_LOOSE;
        state->backlog = (int)own.queues.udiag_wqueue;
        if (own.queues.udiag_rqueue)
            return fail(-EAGAIN, "a connection or a datagram waits in it");
        if (state->remote.size && (!has_name(&state->remote) ||
                                   (*path_of(&state->remote) && *path_of(&state->remote) != '/')))
            return fail(-ENOTSUP, "it is connected to a socket that has no absolute name");
        return capture_file(description, fd);
    }
    state->role = SOCKET_CONNECTED;
    description->peer = own.peer ? find_peer(table, own.peer) : -1;
    if (description->peer < 0 &&
        (own.peer || (state->type != SOCK_DGRAM && !(own.shutdown & SHUT_READING))))
        return fail(-EAGAIN, "its other end is not yet accepted or received");
    return socket_capture_queue(description, fd);
}

static int unix_prepare(const struct fd_context *context, const struct fd_table *table,
                        const struct description *description)
{
    const struct socket_state *state = socket_state(description);
    int ends[2];
    if (state->role != SOCKET_CONNECTED || context->made[description - table->descriptions.at] >= 0)
        return 0;
    TRY(socket_enter_network(context->jail));
    if (socketpair(AF_UNIX, state->type | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno("make a socket pair");
    socket_set_options(description, ends[0], true);
    if (description->peer >= 0)
        socket_set_options(&table->descriptions.at[description->peer], ends[1], true);
    return socket_adopt_pair(context, table, description, ends[0], ends[1]);
}

/* bind and connect take no directory handle, so for a moment the sandbox's root is ours. */
static int call_inside(int root, int dir, int fd, const struct address *address, bool binds)
{
    auto_fd int own_root = open_at(AT_FDCWD, "/", O_PATH);
    TRY(own_root);
    int result = fchdir(root) < 0 || chroot(".") < 0 || fchdir(dir) < 0 ||
                         (binds ? bind(fd, &address->any, address->size)
                                : connect(fd, &address->any, address->size)) < 0
                     ? fail_errno("%s %s", binds ? "bind" : "connect to", path_of(address))
                     : 0;
    if (fchdir(own_root) < 0 || chroot(".") < 0)
        abort();
    return result;
}

/* The file is there with its saved attributes, but only a new one can be bound. */
static int bind_file(int root, const struct description *description, int fd)
{
    struct address address = socket_state(description)->local;
    const char *name = strrchr(description->path, '/') + 1;
    auto_fd int dir = open_parent_in_root(root, description->path, O_RDONLY);
    struct stat file, parent;
    TRY(dir);
    if (fstat(dir, &parent) < 0 || fstatat(dir, name, &file, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISSOCK(file.st_mode) || unlinkat(dir, name, 0) < 0)
        return fail(-ENOENT, "its file %s is missing", description->path);
    if (strcmp(path_of(&address), description->path) != 0)
        address.size = (socklen_t)(stpcpy(path_of(&address), name) + 1 - (char *)&address.storage);
    TRY(call_inside(root, dir, fd, &address, true));
    if (fchownat(dir, name, file.st_uid, file.st_gid, AT_SYMLINK_NOFOLLOW) < 0 ||
        fchmodat(dir, name, file.st_mode & ALLPERMS, 0) < 0 ||
        utimensat(dir, name, (struct timespec[]){file.st_atim, file.st_mtim}, AT_SYMLINK_NOFOLLOW) <
            0 ||
        futimens(dir, (struct timespec[]){parent.st_atim, parent.st_mtim}) < 0)
        return fail_errno("restore the attributes of %s", description->path);
    return 0;
}

static int unix_create(const struct fd_context *context, const struct fd_table *table,
                       const struct description *description)
{
    (void)table;
    const struct socket_state *state = socket_state(description);
    auto_fd int fd = socket_new(context, state);
    TRY(fd);
    socket_set_options(description, fd, true);
    if (*description->path == '/')
        TRY(bind_file(context->jail->root, description, fd));
    else if (has_name(&state->local) && bind(fd, &state->local.any, state->local.size) < 0)
        return fail_errno("bind");
    if (state->role == SOCKET_LISTENING && listen(fd, state->backlog) < 0)
        return fail_errno("listen");
    return take_fd(&fd);
}

static int unix_complete(const struct fd_context *context, const struct description *description,
                         int fd)
{
    const struct socket_state *state = socket_state(description);
    int root = context->jail->root;
    /* A datagram socket stays connected to a receiver that has gone, which cannot be repeated. */
    if (state->role == SOCKET_LOOSE && state->remote.size)
        call_inside(root, root, fd, &state->remote, false);
    if (state->read_end)
        shutdown(fd, SHUT_RD);
    if (state->sent_end)
        shutdown(fd, SHUT_WR);
    socket_set_options(description, fd, false);
    return 0;
}

const struct fd_kind unix_kind = {
    "a unix socket",          unix_claims, unix_capture, unix_create, .prepare = unix_prepare,
    .complete = unix_complete};
