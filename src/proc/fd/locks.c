/* flock, POSIX and open-file-description locks, and leases. */
#include <stdio.h>
#include <sys/file.h>

#include "base/io.h"
#include "proc/fd/table.h"

#define BROKEN_LEASE "BREAKS"

/* lock:	1: POSIX  ADVISORY  WRITE 359 00:13:11691 0 EOF */
void locks_read(struct fd_table *table, pid_t pid, int fd, const char *info)
{
    while ((info = strstr(info, "\nlock:"))) {
        struct lock lock = {.pid = pid, .fd = fd};
        char phase[16] = "", start[24] = "", end[24] = "";
        sscanf(++info, "lock: %*s %7s %15s %7s %*s %*s %23s %23s", lock.type, phase, lock.access,
               start, end);
        /* The access of a lease that is being broken is what it must come down to. */
        if (strcmp(phase, "BREAKING") == 0)
            strcpy(lock.type, BROKEN_LEASE);
        lock.start = strtoll(start, NULL, 10);
        lock.end = strcmp(end, "EOF") == 0 ? -1 : strtoll(end, NULL, 10);
        vec_push(&table->locks, lock);
    }
}

static bool is(const struct lock *lock, const char *type)
{
    return strcmp(lock->type, type) == 0;
}

static bool is_lease(const struct lock *lock)
{
    return is(lock, "LEASE") || is(lock, BROKEN_LEASE);
}

/* It is broken again with no owner to hear of it, who has heard before. */
static void plan_lease(struct plan *plan, const struct lock *lock)
{
    bool is_broken = is(lock, BROKEN_LEASE), leaves_none = strcmp(lock->access, "UNLCK") == 0;
    bool exclusive = strcmp(lock->access, is_broken ? "READ" : "WRITE") == 0;
    /* A lease for reading cannot be had on what is open for writing. */
    plan_add_with(plan, leaves_none ? CALL_MAY_FAIL : 0, fcntl, lock->fd, F_SETLEASE,
                  exclusive ? F_WRLCK : F_RDLCK);
    if (leaves_none)
        plan_add_with(plan, CALL_MAY_FAIL, fcntl, lock->fd, F_SETLEASE, F_WRLCK);
    if (!is_broken)
        return;
    remote_address path = plan_string(plan, FD_PATH(lock->fd));
    plan_add(plan, fcntl, lock->fd, F_SETOWN, 0);
    plan_add_with(plan, CALL_KEEP | CALL_MAY_FAIL, openat, AT_FDCWD, path,
                  O_NONBLOCK | (leaves_none ? O_WRONLY : O_RDONLY));
    plan_add_with(plan, CALL_USE(0) | CALL_MAY_FAIL, close, 0);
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
            (is_lease(lock) ? plan_lease : plan_lock)(plan, lock);
}

static void plan_return(struct plan *plan, const struct fd_table *table, const slot_list *slots,
                        const struct lock *lock)
{
    plan_lease(plan, lock);
    vec_each(slot, slots) {
        struct description held = table->descriptions.at[slot->description];
        held.fd = lock->fd;
        if (slot->fd == lock->fd)
            owner_plan(plan, &held, true);
    }
}

static void change_leases(const struct processes *processes, const struct fd_table *table,
                          bool take)
{
    for (size_t i = 0; table->locks.count && i < processes->all.count; i++) {
        struct process *process = processes->all.at[i];
        auto_plan struct plan plan = {0};
        vec_each(lock, &table->locks) {
            if (lock->pid != process->status.pid || !is_lease(lock))
                continue;
            if (take)
                plan_return(&plan, table, &table->slots.at[i], lock);
            else
                plan_add_with(&plan, CALL_MAY_FAIL, fcntl, lock->fd, F_SETLEASE, F_UNLCK);
        }
        process_try_plan(processes, process, &plan);
    }
}

void leases_set_aside(const struct processes *processes, const struct fd_table *table)
{
    change_leases(processes, table, false);
}

void leases_take_again(const struct processes *processes, const struct fd_table *table)
{
    change_leases(processes, table, true);
}
