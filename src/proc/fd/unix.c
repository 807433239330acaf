/* Unix sockets. A connection comes back as a socket pair, without the names of its ends. */
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <sys/ioctl.h>
#include <sys/un.h>

#include "base/io.h"
#include "proc/fd/census.h"
#include "proc/fd/socket.h"

#define OPEN_BOUND_FILE 0x89e0 /* SIOCUNIXFILE */
enum { LISTENING = 10, SHUT_READING = 1, SHUT_WRITING = 2 };

static bool unix_claims(const struct description *description)
{
    return description->family == AF_UNIX;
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
    /* Nobody can reach one whose file is gone, so it needs no name. */
    if (path_is_deleted(path))
        return socket_state(description)->local.size = 0;
    if (strcmp(strrchr(path, '/') + 1, basename(path_of(local))) != 0)
        return fail(-ENOTSUP, "its file %s was renamed", path_of(local));
    free(description->path);
    description->path = copy_string(path);
    return 0;
}

/* What a caller has sent lies in a socket that nobody can look into before it is accepted. */
static int capture_callers(const struct fd_context *context, struct fd_table *table,
                           const struct description *listener, const struct diagnosis *own)
{
    vec_each(inode, &own->callers) {
        struct diagnosis caller = {0};
        struct description *found = NULL;
        vec_each(each, &table->descriptions)
            if (each->kind == &unix_kind && each->inode == *inode)
                found = each;
        if (!found || !has_name(&socket_state(listener)->local) ||
            unix_census_find(context->census, context->jail, *inode, &caller) < 0 ||
            caller.queues.udiag_wqueue)
            return fail(-EAGAIN, "a connection waits in it to be accepted");
        found->peer = (int)(listener - table->descriptions.at);
    }
    return 0;
}

static int capture_loose(const struct fd_context *context, struct fd_table *table,
                         struct description *description, int fd, const struct diagnosis *own)
{
    struct socket_state *state = socket_state(description);
    state->role = own->state == LISTENING ? SOCKET_LISTENING : SOCKET_LOOSE;
    state->backlog = (int)own->queues.udiag_wqueue;
    if (state->remote.size && (!has_name(&state->remote) ||
                               (*path_of(&state->remote) && *path_of(&state->remote) != '/')))
        state->link = own->peer;
    if (state->link && !has_name(&state->remote))
        return fail(-ENOTSUP, "it is connected to a socket that has no name");
    TRY(capture_file(description, fd));
    if (state->role == SOCKET_LISTENING)
        return capture_callers(context, table, description, own);
    if (own->queues.udiag_rqueue && !has_name(&state->local))
        return fail(-EAGAIN, "a datagram waits in it");
    return socket_capture_queue(context, table, description, fd);
}

static int unix_capture(const struct fd_context *context, struct fd_table *table,
                        struct description *description)
{
    struct diagnosis own = {0};
    struct diagnosis other = {0};
    auto_fd int fd = socket_capture(description);
    TRY(fd);
    TRY(unix_census_find(context->census, context->jail, description->inode, &own));
    struct socket_state *state = socket_state(description);
    if (own.peer && state->type == SOCK_DGRAM)
        TRY(unix_census_find(context->census, context->jail, own.peer, &other));
    /* Datagram sockets are a pair only if neither has a name by which others could reach it. */
    bool connected = state->type != SOCK_DGRAM
                         ? state->remote.size > 0
                         : state->remote.size && !has_name(&state->remote) &&
                               !has_name(&state->local) &&
                               (!own.peer || other.peer == description->inode);
    state->sent_end = own.shutdown & SHUT_WRITING;
    state->read_end = own.shutdown & SHUT_READING && state->type == SOCK_DGRAM;
    if (!connected)
        return capture_loose(context, table, description, fd, &own);
    bool accepted = own.peer || state->type == SOCK_DGRAM || own.shutdown & SHUT_READING;
    state->role = accepted ? SOCKET_CONNECTED : SOCKET_PENDING;
    state->link = own.peer;
    return socket_capture_queue(context, table, description, fd);
}

/* The ends of a connection would come back without names, so those do not count. */
static bool unix_equal(const struct fd_context *context, const struct fd_table *table,
                       const struct description *saved, struct description *live)
{
    struct diagnosis own = {0};
    auto_fd int fd = socket_capture(live);
    if (fd < 0 || unix_census_find(context->census, context->jail, live->inode, &own) < 0 ||
        own.shutdown)
        return false;
    struct socket_state *was = socket_state(saved), *now = socket_state(live);
    now->role = own.state == LISTENING ? SOCKET_LISTENING : SOCKET_CONNECTED;
    now->backlog = own.state == LISTENING ? (int)own.queues.udiag_wqueue : 0;
    if (!socket_is_as_saved(saved, live, fd))
        return false;
    if (now->role == SOCKET_CONNECTED)
        return own.peer == table->descriptions.at[live->peer].inode;
    return capture_file(live, fd) == 0 && was->local.size == now->local.size &&
           memcmp(&was->local.storage, &now->local.storage, was->local.size) == 0 &&
           (*saved->path != '/' || strcmp(saved->path, live->path) == 0);
}

static int by_inode(const void *a, const void *b)
{
    ino_t first = (*(struct description *const *)a)->inode,
          second = (*(struct description *const *)b)->inode;
    return (first > second) - (first < second);
}

int unix_pair_up(struct fd_table *table)
{
    auto_vec VEC(struct description *) sockets = {0};
    vec_each(description, &table->descriptions)
        if (description->kind == &unix_kind)
            vec_push(&sockets, description);
    if (sockets.count)
        qsort(sockets.at, sockets.count, sizeof *sockets.at, by_inode);
    vec_each(each, &sockets) {
        const struct socket_state *state = socket_state(*each);
        const struct description *key = &(struct description){.inode = state->link};
        struct description **peer = bsearch(&key, sockets.at, sockets.count, sizeof key, by_inode);
        if (peer)
            (*each)->peer = (int)(*peer - table->descriptions.at);
        if (state->role == SOCKET_PENDING && (*each)->peer < 0)
            return process_blame((*each)->holder,
                                 fail(-EAGAIN,
                                      "its descriptor %d has a connection that is not yet accepted",
                                      (*each)->fd));
    }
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
    if (socketpair(AF_UNIX, state->type | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno("make a socket pair");
    socket_set_options(description, ends[0], true);
    if (description->peer >= 0)
        socket_set_options(&table->descriptions.at[description->peer], ends[1], true);
    socket_adopt_pair(context, table, description, ends[0], ends[1]);
    return 0;
}

enum call_kind { BIND, CONNECT, SEND };

/* These calls take no directory handle, so for a moment the sandbox's root is ours. */
static int call_inside(int root, int dir, int fd, const struct msghdr *message, enum call_kind kind)
{
    auto_fd int own_root = open_at(AT_FDCWD, "/", O_PATH);
    TRY(own_root);
    int result = fchdir(root) < 0 || chroot(".") < 0 || fchdir(dir) < 0 ||
                         (kind == BIND      ? bind(fd, message->msg_name, message->msg_namelen)
                          : kind == CONNECT ? connect(fd, message->msg_name, message->msg_namelen)
                                            : sendmsg(fd, message, MSG_DONTWAIT)) < 0
                     ? fail_errno("use its address")
                     : 0;
    if (fchdir(own_root) < 0 || chroot(".") < 0)
        abort();
    return result;
}

/* Makes a call with the address of a description's socket. A relative one starts at its file. */
static int call_at(int root, const struct description *target, int fd, struct msghdr message,
                   enum call_kind kind)
{
    struct address address = socket_state(target)->local;
    bool has_file = *target->path == '/';
    auto_fd int dir = open_parent_in_root(root, has_file ? target->path : "", O_PATH);
    TRY(dir);
    if (has_file && strncmp(path_of(&address), target->path, sizeof(struct sockaddr_un)) != 0) {
        format_into(path_of(&address), sizeof(struct sockaddr_un) - sizeof(sa_family_t), "%s",
                    strrchr(target->path, '/') + 1);
        address.size = (socklen_t)(sizeof(sa_family_t) + strlen(path_of(&address)) + 1);
    }
    message.msg_name = &address.storage;
    message.msg_namelen = address.size;
    return call_inside(root, dir, fd, &message, kind);
}

/* The file is there with its saved attributes, but only a new one can be bound. */
static int bind_file(int root, const struct description *description, int fd)
{
    const char *name = strrchr(description->path, '/') + 1;
    auto_fd int dir = open_parent_in_root(root, description->path, O_RDONLY);
    struct stat file, parent;
    TRY(dir);
    if (fstat(dir, &parent) < 0 || fstatat(dir, name, &file, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISSOCK(file.st_mode) || unlinkat(dir, name, 0) < 0)
        return fail(-ENOENT, "its file %s is missing", description->path);
    TRY(call_at(root, description, fd, (struct msghdr){0}, BIND));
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
    else if (state->role != SOCKET_PENDING && has_name(&state->local) &&
             bind(fd, &state->local.any, state->local.size) < 0)
        return fail_errno("bind");
    if (state->role == SOCKET_LISTENING && listen(fd, state->backlog) < 0)
        return fail_errno("listen");
    return take_fd(&fd);
}

/* A sender that is gone, or had no name, has a nameless stand-in. */
static int send_datagram(const struct fd_context *context, const struct description *receiver,
                         int from, const struct address *name, struct msghdr *message)
{
    (void)name;
    auto_fd int stand_in = from >= 0 ? -1 : socket_new(context, socket_state(receiver));
    return call_at(context->jail->root, receiver, from < 0 ? stand_in : from, *message, SEND);
}

static int unix_fill(const struct fd_context *context, const struct fd_table *table,
                     const struct description *description)
{
    return socket_refill(context, table, description, send_datagram);
}

static int unix_complete(const struct fd_context *context, const struct fd_table *table,
                         const struct description *description, int fd)
{
    const struct socket_state *state = socket_state(description);
    int root = context->jail->root;
    struct msghdr remote = {.msg_name = (void *)&state->remote.storage,
                            .msg_namelen = state->remote.size};
    if (state->role != SOCKET_CONNECTED && description->peer >= 0) {
        fcntl(fd, F_SETFL, O_NONBLOCK);
        TRY(call_at(root, &table->descriptions.at[description->peer], fd, remote, CONNECT));
    } else if (state->role == SOCKET_LOOSE && state->remote.size) {
        /* A datagram socket stays connected to a receiver that has gone, which cannot be repeated.
         */
        call_inside(root, root, fd, &remote, CONNECT);
    }
    if (state->read_end)
        shutdown(fd, SHUT_RD);
    if (state->sent_end)
        shutdown(fd, SHUT_WR);
    socket_set_options(description, fd, false);
    return 0;
}

const struct fd_kind unix_kind = {"a unix socket",
                                  unix_claims,
                                  unix_capture,
                                  unix_create,
                                  .prepare = unix_prepare,
                                  .fill = unix_fill,
                                  .complete = unix_complete,
                                  .equal = unix_equal};
