/* flock, POSIX and open-file-description locks. */
#include <stdio.h>
#include <sys/file.h>

#include "base/io.h"
#include "proc/fd/table.h"

/* lock:	1: POSIX  ADVISORY  WRITE 359 00:13:11691 0 EOF */
void locks_read(struct fd_table *table, pid_t pid, int fd, const char *info)
{
    while ((info = strstr(info, "\nlock:"))) {
        struct lock lock = {.pid = pid, .fd = fd};
        char start[24] = "", end[24] = "";
        sscanf(++info, "lock: %*s %7s %*s %7s %*s %*s %23s %23s", lock.type, lock.access, start,
               end);
        lock.start = strtoll(start, NULL, 10);
        lock.end = strcmp(end, "EOF") == 0 ? -1 : strtoll(end, NULL, 10);
        vec_push(&table->locks, lock);
    }
}

static bool is(const struct lock *lock, const char *type)
{
    return strcmp(lock->type, type) == 0;
}

int lock_check(const struct lock *lock)
{
    if (is(lock, "FLOCK") || is(lock, "POSIX") || is(lock, "OFDLCK"))
        return 0;
    return fail(-ENOTSUP, "pid %d has a lease on its descriptor %d, which cannot be saved",
                lock->pid, lock->fd);
}

static void plan_lock(struct plan *plan, const struct lock *lock)
{
    bool exclusive = strcmp(lock->access, "WRITE") == 0;
    if (is(lock, "FLOCK")) {
        plan_add(plan, flock, lock->fd, LOCK_NB | (exclusive ? LOCK_EX : LOCK_SH));
        return;
    }
    struct flock range = {.l_type = exclusive ? F_WRLCK : F_RDLCK,
                          .l_start = lock->start,
                          .l_len = lock->end < 0 ? 0 : lock->end - lock->start + 1};
    remote_address at = plan_data(plan, &range, sizeof range);
    plan_add(plan, fcntl, lock->fd, is(lock, "POSIX") ? F_SETLK : F_OFD_SETLK, at);
}

void locks_plan(struct plan *plan, const struct fd_table *table, pid_t pid)
{
    vec_each(lock, &table->locks)
        if (lock->pid == pid)
            plan_lock(plan, lock);
}
