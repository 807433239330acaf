/* Descriptors that stand for a process: pidfds, namespaces, and files of /proc and /sys. Pids come
 * back the same. */
#include <sched.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "base/io.h"
#include "proc/fd/table.h"
#include "proc/memory/holder.h"
#include "proc/state/credentials.h"

enum { OF_THREAD = O_EXCL }; /* PIDFD_THREAD */

static bool pidfd_matches(const struct description *description)
{
    return strcmp(description->path, "anon_inode:[pidfd]") == 0 ||
           strncmp(description->path, "pidfd:", 6) == 0;
}

static pid_t host_pid_of(const struct description *description)
{
    return (pid_t)strtol(description_field(description, "\nPid:"), NULL, 10);
}

static int pidfd_capture(const struct fd_context *context, struct fd_table *table,
                         struct description *description)
{
    (void)table;
    vec_each(process, &context->processes->all)
        vec_each(task, &(*process)->tasks)
            if (task->host == host_pid_of(description))
                return buffer_add(&description->state, &task->id, sizeof task->id), 0;
    return fail(-EAGAIN, "its process is not among those that are saved");
}

static int pidfd_make(const struct fd_context *context, const struct fd_table *table,
                      const struct description *description)
{
    (void)table;
    pid_t host_id = -1;
    vec_each(process, &context->processes->all)
        vec_each(task, &(*process)->tasks)
            host_id = task->id == *(const pid_t *)description->state.at ? task->host : host_id;
    int fd = pidfd_open(host_id, (unsigned)description->flags & OF_THREAD);
    return fd < 0 ? fail_errno("make it") : fd;
}

static bool dead_pidfd_matches(const struct description *description)
{
    return pidfd_matches(description) && host_pid_of(description) < 0;
}

/* Returns a descriptor that `open` makes for a process inside, which then ends. */
static int open_passing(const struct fd_context *context, const struct description *description,
                        int (*open)(const struct fd_context *context,
                                    const struct description *description, const struct task *task))
{
    struct process *holder = processes_find(context->processes, description->holder_pid);
    struct task passing = {0};
    int result =
        holder ? helper_start(holder->tasks.at, &passing) : fail(-ESRCH, "it has no holder");
    auto_fd int fd = result < 0 ? result : open(context, description, &passing);
    if (holder)
        TRY(helper_end(holder->tasks.at, &passing));
    return take_fd(&fd);
}

static int open_pidfd(const struct fd_context *context, const struct description *description,
                      const struct task *task)
{
    (void)context, (void)description;
    int fd = pidfd_open(task->host, 0);
    return fd < 0 ? fail_errno("make it") : fd;
}

/* Those of one process have one inode, and a dead one cannot be opened again. */
static int dead_pidfd_make(const struct fd_context *context, const struct fd_table *table,
                           const struct description *description)
{
    (void)table;
    int *anchor = &context->anchors[description->channel];
    if (*anchor < 0)
        TRY(*anchor = open_passing(context, description, open_pidfd));
    return fcntl(*anchor, F_DUPFD_CLOEXEC, 0);
}

/* What follows the pid in a path of /proc, or NULL. */
static const char *below_pid(const char *path)
{
    const char *rest = path_below(path, "/proc");
    size_t digits = rest && *rest ? strspn(rest + 1, "0123456789") : 0;
    return digits ? rest + 1 + digits : NULL;
}

/* Of init's files, the sandbox can open only those that anybody can. */
static bool proc_matches(const struct description *description)
{
    static const char *const public[] = {"",         "/stat", "/statm",  "/status",
                                         "/cmdline", "/comm", "/cgroup", "/task"};
    const char *path = description->path, *of_init = path_below(path, "/proc/1");
    bool is_open_to_all = !of_init;
    for (size_t i = 0; of_init && i < COUNT(public); i++)
        is_open_to_all |= strcmp(of_init, public[i]) == 0;
    return (path_below(path, "/proc") || path_below(path, "/sys")) && is_open_to_all &&
           !strstr(path, "/.") && (description->flags & O_ACCMODE) == O_RDONLY;
}

/* What these files show depends on the capabilities that they were opened with. */
static int open_powerless(const struct fd_context *context, const char *path, int flags)
{
    scoped(capabilities_take_back) struct capabilities own;
    TRY(capabilities_set_aside(&own));
    return open_in_root(context->jail->root, path, flags & O_PATH);
}

static int proc_open(const struct fd_context *context, const struct fd_table *table,
                     const struct description *description)
{
    (void)table;
    return open_powerless(context, description->path, description->flags);
}

static int proc_capture(const struct fd_context *context, struct fd_table *table,
                        struct description *description)
{
    auto_fd int fd = proc_open(context, table, description);
    if (fd == -ENOENT && below_pid(description->path))
        description->kind = &dead_proc_kind;
    else if (fd < 0)
        return fail_context(-EAGAIN, "it cannot be opened again");
    return 0;
}

static bool dead_proc_matches(const struct description *description)
{
    return path_is_deleted(description->path) && below_pid(description->path);
}

/* Every file of a process that is gone answers alike, and so does every directory. */
static int open_proc_file(const struct fd_context *context, const struct description *description,
                          const struct task *task)
{
    return open_powerless(
        context, SHORT_TEXT("/proc/%d%s", task->id, S_ISDIR(description->mode) ? "" : "/stat"),
        description->flags);
}

static int dead_proc_open(const struct fd_context *context, const struct fd_table *table,
                          const struct description *description)
{
    (void)table;
    return open_passing(context, description, open_proc_file);
}

const struct fd_kind dead_pidfd_kind = {"a pidfd", dead_pidfd_matches, .create = dead_pidfd_make,
                                        .has_channel = true};
const struct fd_kind dead_proc_kind = {"a file of the kernel's", dead_proc_matches,
                                       .create = dead_proc_open, .has_no_position = true};
const struct fd_kind pidfd_kind = {"a pidfd", pidfd_matches, pidfd_capture, .create = pidfd_make,
                                   .is_sound = description_has_one_number};
const struct fd_kind proc_kind = {"a file of the kernel's", proc_matches, proc_capture,
                                  .create = proc_open};

/* A sandbox can make no namespace, so any is init's. */
static bool namespace_matches(const struct description *description)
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
    if (!namespace_matches(description))
        return fail(-EINVAL, "there is no such namespace");
    return open_at(AT_FDCWD,
                   SHORT_TEXT("/proc/%d/ns/%.*s", context->jail->init,
                              (int)strcspn(description->path, ":"), description->path),
                   O_RDONLY);
}

const struct fd_kind namespace_kind = {"a namespace", namespace_matches, .create = namespace_open};
