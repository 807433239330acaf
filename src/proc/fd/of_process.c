/* Descriptors that stand for a process: pidfds, namespaces, and files of /proc and /sys. Pids come
 * back the same. */
#include <linux/capability.h>
#include <sys/pidfd.h>

#include "base/io.h"
#include "proc/fd/table.h"

static bool pidfd_claims(const struct description *description)
{
    return strcmp(description->path, "anon_inode:[pidfd]") == 0 ||
           strncmp(description->path, "pidfd:", 6) == 0;
}

static int pidfd_capture(const struct fd_context *context, struct fd_table *table,
                         struct description *description)
{
    (void)table;
    pid_t host_pid = (pid_t)strtol(description_field(description, "\nPid:"), NULL, 10);
    vec_each(process, &context->processes->all)
        if ((*process)->host == host_pid)
            return buffer_add(&description->state, &(*process)->status.pid, sizeof(pid_t)), 0;
    return fail(-EAGAIN, "its process is gone, or is a thread");
}

static int pidfd_make(const struct fd_context *context, const struct fd_table *table,
                      const struct description *description)
{
    (void)table;
    const struct process *process =
        processes_find(context->processes, *(const pid_t *)description->state.at);
    int fd = pidfd_open(process ? process->host : -1, 0);
    return fd < 0 ? fail_errno("make it") : fd;
}

/* Threads are made after descriptors, and init's files are not the sandbox's to open. */
static bool proc_claims(const struct description *description)
{
    const char *path = description->path;
    return (path_below(path, "/proc") || path_below(path, "/sys")) &&
           !path_below(path, "/proc/1") && !strstr(path, "/task/") && !path_is_deleted(path) &&
           (description->flags & O_ACCMODE) == O_RDONLY;
}

static int proc_open(const struct fd_context *context, const struct fd_table *table,
                     const struct description *description)
{
    /* What these files show depends on the capabilities that they were opened with. */
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct own[2], none[2];
    if (syscall(SYS_capget, &header, own) < 0)
        return fail_errno("read our capabilities");
    memcpy(none, own, sizeof own);
    none[0].effective = none[1].effective = 0;
    if (syscall(SYS_capset, &header, none) < 0)
        return fail_errno("set our capabilities aside");
    int fd = file_kind.create(context, table, description);
    syscall(SYS_capset, &header, own);
    return fd;
}

static int proc_capture(const struct fd_context *context, struct fd_table *table,
                        struct description *description)
{
    auto_fd int fd = proc_open(context, table, description);
    return fd < 0 ? fail_context(-EAGAIN, "it cannot be opened again") : 0;
}

const struct fd_kind pidfd_kind = {"a pidfd", pidfd_claims, pidfd_capture, .create = pidfd_make};
const struct fd_kind proc_kind = {"a file of the kernel's", proc_claims, proc_capture,
                                  .create = proc_open};

/* A sandbox can make no namespace, so any is init's. */
static bool namespace_claims(const struct description *description)
{
    static const char *const kinds[] = {"net:[", "mnt:[", "pid:[", "ipc:[", "uts:[", "user:["};
    for (size_t i = 0; i < COUNT(kinds); i++)
        if (strncmp(description->path, kinds[i], strlen(kinds[i])) == 0)
            return true;
    return false;
}

static int namespace_open(const struct fd_context *context, const struct fd_table *table,
                          const struct description *description)
{
    (void)table;
    if (!namespace_claims(description))
        return fail(-EINVAL, "there is no such namespace");
    return open_at(AT_FDCWD,
                   SHORT_TEXT("/proc/%d/ns/%.*s", context->jail->init,
                              (int)strcspn(description->path, ":"), description->path),
                   O_RDONLY);
}

const struct fd_kind namespace_kind = {"a namespace", namespace_claims, .create = namespace_open};
