#include "engine/policy/owner.h"

#include <poll.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#include "base/fields.h"
#include "base/host.h"
#include "base/io.h"

static json_int_t inode_of(int dir, const char *name)
{
    struct stat status;
    return fstatat(dir, name, &status, AT_EMPTY_PATH) < 0 ? 0 : (json_int_t)status.st_ino;
}

static json_int_t own_namespace(void)
{
    return inode_of(AT_FDCWD, "/proc/self/ns/pid");
}

int owner_identify(int socket, json_t **owner)
{
    struct ucred peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return fail_errno("find its owner");
    if (!peer.pid)
        return fail(-ENOTSUP, "its owner is outside the daemon's pid namespace; give it a ttl");
    auto_fd int pidfd = pidfd_open(peer.pid, 0);
    if (pidfd < 0)
        return fail_errno("find its owner");
    *owner = json_pack("{si sI sI ss}", "pid", peer.pid, "inode", inode_of(pidfd, ""), "namespace",
                       own_namespace(), "boot", host.boot);
    return 0;
}

static bool has_number(const json_t *owner, const char *key, json_int_t number)
{
    return json_integer_value(json_object_get(owner, key)) == number;
}

int owner_open(const json_t *owner)
{
    const char *boot = field_text(owner, "boot");
    if (*boot && *host.boot && strcmp(boot, host.boot) != 0)
        return -ESRCH;
    if (!owner || !has_number(owner, "namespace", own_namespace()))
        return -ENOENT;
    auto_fd int pidfd = pidfd_open((pid_t)field_number(owner, "pid"), 0);
    /* The last two are for a number that a thread has got since. */
    if (pidfd < 0)
        return errno == ESRCH || errno == EINVAL || errno == ENOENT ? -ESRCH
                                                                    : fail_errno("watch its owner");
    return has_number(owner, "inode", inode_of(pidfd, "")) &&
                   poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, 0) <= 0
               ? take_fd(&pidfd)
               : -ESRCH;
}
