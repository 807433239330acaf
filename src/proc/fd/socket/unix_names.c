/* The names of unix sockets. One in the file system may be relative, and its file may have been
 * renamed or removed. So the path of the file takes the place of the description's. */
#include <sys/un.h>

#include "base/io.h"
#include "jail/mounts.h"
#include "proc/fd/socket/unix.h"
#include "proc/fd/watched.h"

#define OPEN_BOUND_FILE 0x89e0 /* SIOCUNIXFILE */

bool unix_has_name(const struct address *address)
{
    return address->size > offsetof(struct sockaddr_un, sun_path);
}

static char *path_of(const struct address *address)
{
    return ((struct sockaddr_un *)&address->storage)->sun_path;
}

static bool has_file(const struct address *address)
{
    return unix_has_name(address) && *path_of(address);
}

static struct address address_of_path(const char *path)
{
    struct address address = {.any.sa_family = AF_UNIX};
    format_into(path_of(&address), sizeof(struct sockaddr_un) - sizeof(sa_family_t), "%s", path);
    address.size = (socklen_t)(sizeof(sa_family_t) + strlen(path_of(&address)) + 1);
    return address;
}

int unix_capture_name(const struct fd_context *context, struct description *description, int fd)
{
    char path[PATH_MAX];
    struct stat status;
    if (!has_file(&socket_state(description)->local))
        return 0;
    auto_fd int file = ioctl(fd, OPEN_BOUND_FILE);
    if (file < 0 || fstat(file, &status) < 0)
        return fail_errno("find its file");
    TRY(read_link(AT_FDCWD, FD_PATH(file), path));
    const char *found = !path_is_deleted(path) ? path
                        : status.st_nlink
                            ? watched_find_moved(context->processes->watched, context->jail->root,
                                                 path, status.st_ino)
                            : NULL;
    if (!found)
        return 0;
    if (strlen(strrchr(found, '/')) >= sizeof(struct sockaddr_un) - sizeof(sa_family_t))
        return fail(-ENOTSUP, "its file was renamed to %s, which is too long to bind", found);
    free(description->path);
    description->path = copy_string(found);
    return 0;
}

bool unix_has_saved_file(const struct fd_context *context, const struct description *saved, int fd)
{
    struct description now = {.state = saved->state, .path = copy_string("")};
    bool is_same = unix_capture_name(context, &now, fd) == 0 &&
                   strcmp(now.path, *saved->path == '/' ? saved->path : "") == 0;
    free(now.path);
    return is_same;
}

/* These calls take no directory handle, so for a moment `root` is ours. */
static int call_inside(int root, int dir, int fd, const struct address *name,
                       int (*call)(int fd, __CONST_SOCKADDR_ARG name, socklen_t size))
{
    auto_fd int own_root = open_at(AT_FDCWD, "/", O_PATH);
    TRY(own_root);
    int result = fchdir(root) < 0 || chroot(".") < 0 || fchdir(dir) < 0 ||
                         call(fd, &name->any, name->size) < 0
                     ? fail_errno("use its address")
                     : 0;
    if (fchdir(own_root) < 0 || chroot(".") < 0)
        abort();
    return result;
}

int unix_connect_by_name(const struct jail *jail, const struct address *name, int fd)
{
    return call_inside(jail->root, jail->root, fd, name, connect);
}

/* In a file system of its own, which lasts as long as the socket. */
int unix_bind_unreachable(int fd, const struct address *name)
{
    if (!has_file(name))
        return bind(fd, &name->any, name->size) < 0 ? fail_errno("bind") : 0;
    const char *path = SHORT_TEXT("/%.108s", path_of(name));
    auto_fd int root = mount_make("tmpfs", NULL, NULL, 0);
    if (root < 0)
        return fail_errno("make a place for its name");
    auto_fd int dir = make_parents_in_root(root, path);
    TRY(dir);
    TRY(call_inside(root, root, fd, name, bind));
    return unlinkat(dir, strrchr(path, '/') + 1, 0) < 0 ? fail_errno("remove its file") : 0;
}

/* The file is there with its saved attributes, but only a new one can be bound. */
static int bind_file(int root, const struct description *description, int fd)
{
    const char *name = strrchr(description->path, '/') + 1;
    struct address address = socket_state(description)->local;
    auto_fd int dir = open_parent_in_root(root, description->path, O_RDONLY);
    struct stat file, parent;
    TRY(dir);
    if (fstat(dir, &parent) < 0 || fstatat(dir, name, &file, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISSOCK(file.st_mode) || unlinkat(dir, name, 0) < 0)
        return fail(-ENOENT, "its file %s is missing", description->path);
    if (strncmp(path_of(&address), description->path, sizeof(struct sockaddr_un)) != 0)
        address = address_of_path(name);
    TRY(call_inside(root, dir, fd, &address, bind));
    if (fchownat(dir, name, file.st_uid, file.st_gid, AT_SYMLINK_NOFOLLOW) < 0 ||
        fchmodat(dir, name, file.st_mode & ALLPERMS, 0) < 0 ||
        utimensat(dir, name, (struct timespec[]){file.st_atim, file.st_mtim}, AT_SYMLINK_NOFOLLOW) <
            0 ||
        futimens(dir, (struct timespec[]){parent.st_atim, parent.st_mtim}) < 0)
        return fail_errno("restore the attributes of %s", description->path);
    return 0;
}

int unix_bind(const struct fd_context *context, const struct description *description, int fd)
{
    const struct socket_state *state = socket_state(description);
    if (*description->path == '/')
        return bind_file(context->jail->root, description, fd);
    if (unix_has_name(&state->local))
        return unix_bind_unreachable(fd, &state->local);
    /* Format 1 has no name for a listener whose file is gone. */
    struct address any = address_of_path("/gone");
    return state->role == SOCKET_LISTENING ? unix_bind_unreachable(fd, &any) : 0;
}

/* `file` is to stay open while the address is used. */
static struct address reach(int bound, const struct description *target, int *file)
{
    *file = ioctl(bound, OPEN_BOUND_FILE);
    return *file < 0 ? socket_state(target)->local : address_of_path(FD_PATH(*file));
}

int unix_connect_to(int bound, const struct description *target, int fd)
{
    auto_fd int file = -1;
    struct address address = reach(bound, target, &file);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    return connect(fd, &address.any, address.size) < 0 ? fail_errno("connect") : 0;
}

int unix_send_to(int bound, const struct description *target, int fd, struct msghdr *message)
{
    auto_fd int file = -1;
    struct address address = reach(bound, target, &file);
    struct msghdr named = *message;
    named.msg_name = &address.storage;
    named.msg_namelen = address.size;
    return sendmsg(fd, &named, MSG_DONTWAIT) < 0 ? fail_errno("send") : 0;
}
