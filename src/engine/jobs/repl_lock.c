#include "engine/jobs/repl_lock.h"

#include <sys/socket.h>

#include "base/io.h"

struct repl_lock *repl_lock_new(int holder)
{
    struct repl_lock *lock = allocate(1, sizeof *lock);
    *lock = (struct repl_lock){.holder = holder, .notices = -1, .release = {-1, -1}};
    return lock;
}

int repl_lock_open_notices(struct repl_lock *lock)
{
    int ends[2];
    TRY(socket_pair(SOCK_STREAM | SOCK_NONBLOCK, ends));
    close_fd(&lock->notices);
    lock->notices = ends[0];
    return ends[1];
}

int repl_lock_open_release(struct repl_lock *lock)
{
    if (lock->release[0] < 0)
        TRY(socket_pair(SOCK_STREAM, lock->release));
    int copy = fcntl(lock->release[1], F_DUPFD_CLOEXEC, 0);
    return copy < 0 ? fail_errno("pass a socket") : copy;
}

void repl_lock_revoke(struct repl_lock *lock, bool by_rollback)
{
    if (!lock)
        return;
    close_fd(&lock->notices);
    lock->is_rolled_back |= by_rollback;
}

void repl_lock_free(struct repl_lock **lock)
{
    if (!*lock)
        return;
    close_fd(&(*lock)->notices);
    close_fd(&(*lock)->release[0]);
    close_fd(&(*lock)->release[1]);
    foreground_free(&(*lock)->foreground);
    free(*lock);
    *lock = NULL;
}
