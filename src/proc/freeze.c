#include "proc/freeze.h"

#include <sys/pidfd.h>
#include <sys/wait.h>

#include "base/io.h"

enum { PATIENCE_SECONDS = 10 };

struct freezer {
    struct processes *processes;
    VEC(struct process *) order;
    bool timed;
    bool unsettled; /* something was born or died, so the lists of children may have changed */
};

static struct task *find_task(const struct process *process, pid_t host_id)
{
    vec_each(task, &process->tasks)
        if (task->host == host_id)
            return task;
    return NULL;
}

/* The end of a leader is reported only after those of its threads, so any task may come next. */
static int note_next(const struct processes *processes, const struct process *likely)
{
    int status;
    pid_t pid = waitpid(-1, &status, __WALL);
    if (pid < 0)
        return errno == EINTR ? fail(-ETIMEDOUT, "it does not stop") : fail_errno("wait");
    struct task *task = find_task(likely, pid);
    for (size_t i = 0; !task && i < processes->all.count; i++)
        task = find_task(processes->all.at[i], pid);
    return task ? task_note(task, status) : 0;
}

static int await_stops(const struct processes *processes, const struct process *process)
{
    vec_each(task, &process->tasks)
        while (task->state == TASK_STOPPING)
            TRY(note_next(processes, process));
    return 0;
}

static int read_task_status(const struct process *process, pid_t host_id, struct status *status)
{
    auto_fd int fd = open_at(process->dir, SHORT_TEXT("task/%d/status", host_id), O_RDONLY);
    TRY(fd);
    return status_read(fd, status);
}

/* A task that has ended, or is about to, counts as dead. */
static int seize(const struct process *process, struct task *task)
{
    int result = task_seize(task, false);
    if (result == 0)
        return 0;
    struct status status;
    if (read_task_status(process, task->host, &status) < 0 || strchr("ZX", status.state)) {
        task->state = TASK_DEAD;
        return 0;
    }
    return result == -EPERM ? fail(-EBUSY, "it is being traced") : result;
}

static int seize_threads(struct process *process)
{
    auto_fd int dir = open_dir(process->dir, "task");
    auto_strings string_list names = {0};
    TRY(dir);
    TRY(list_dir(dir, &names));
    vec_each(name, &names) {
        pid_t host_id = (pid_t)strtol(*name, NULL, 10);
        struct task *task = find_task(process, host_id);
        struct status status;
        if (!task && read_task_status(process, host_id, &status) == 0) {
            vec_push(&process->tasks, (struct task){.host = host_id, .id = status.pid});
            task = vec_last(&process->tasks);
        }
        if (task && task->state == TASK_FREE)
            TRY(seize(process, task));
    }
    return 0;
}

static size_t count_held(const struct process *process)
{
    size_t held = 0;
    vec_each(task, &process->tasks)
        held += task->state == TASK_HELD;
    return held;
}

static void drop_ended_threads(struct process *process)
{
    for (size_t i = process->tasks.count; i-- > 1;)
        if (process->tasks.at[i].state != TASK_HELD)
            vec_remove(&process->tasks, i);
}

/* Gives -ESRCH or -ENOENT if the process is gone. */
static int stop(const struct processes *processes, struct process *process)
{
    int64_t deadline = monotonic_ns() + PATIENCE_SECONDS * 1000000000LL;
    vec_each(task, &process->tasks)
        if (task == process->tasks.at ||
            (task->state == TASK_FREE && syscall(SYS_tgkill, process->host, task->host, 0) == 0))
            TRY(seize(process, task));
    for (;;) {
        TRY(await_stops(processes, process));
        TRY(status_read(process->status_fd, &process->status));
        if (process->status.threads <= 1 && process->tasks.at->state == TASK_DEAD)
            break;
        if (process->status.threads == count_held(process))
            break;
        if (process->tasks.at->state == TASK_DEAD &&
            count_held(process) + 1 == process->status.threads)
            return fail(-ENOTSUP, "its main thread has ended, and others live on");
        if (monotonic_ns() > deadline)
            return fail(-ETIMEDOUT, "its threads do not stop");
        TRY(seize_threads(process));
    }
    drop_ended_threads(process);
    process->tasks.at->id = process->status.pid;
    if (process->tasks.at->state == TASK_DEAD)
        process->status.state = 'Z';
    return 0;
}

static int find_or_open(struct processes *processes, pid_t host_pid, struct process **ret)
{
    /* A record whose process has been reaped is about an earlier owner of the pid. */
    vec_each(known, &processes->all)
        if ((*known)->host == host_pid && pidfd_send_signal((*known)->pidfd, 0, NULL, 0) == 0)
            return *ret = *known, 0;
    TRY(process_open(host_pid, ret));
    vec_push(&processes->all, *ret);
    return 0;
}

static bool is_agent(const struct processes *processes, struct process *process)
{
    return processes->agent && status_read(process->status_fd, &process->status) == 0 &&
           process->status.pid == processes->agent;
}

static int freeze_child(struct freezer *freezer, pid_t host_pid, const struct process *above)
{
    pid_t parent = above ? above->status.pid : 1;
    struct process *process = NULL;
    int result = find_or_open(freezer->processes, host_pid, &process);
    if (result == 0 && process->seen) {
        process->parent = parent;
        return 0;
    }
    if (!freezer->timed)
        tasks_deadline(PATIENCE_SECONDS);
    freezer->timed = true;
    if (result == 0) {
        process->of_agent = above ? above->of_agent : is_agent(freezer->processes, process);
        process->pinned =
            process->of_agent ||
            (above ? above->pinned : freezer->processes->has_pins && jail_is_pinned(host_pid));
        result = stop(freezer->processes, process);
        /* One that is traced or half ended is in the way of nothing, since it is not saved. */
        if (process->pinned && (result == -EBUSY || result == -ENOTSUP))
            result = status_read(process->status_fd, &process->status);
    }
    bool gone = result == -ESRCH || result == -ENOENT;
    if (result < 0 && !gone) {
        if (process && status_read(process->status_fd, &process->status) == 0)
            process_blame(process, result);
        return result;
    }
    freezer->unsettled |= gone;
    if (gone || (parent == 1 && process_is_zombie(process)))
        return 0;
    freezer->unsettled = process->seen = true;
    process->parent = parent;
    vec_push(&freezer->order, process);
    return 0;
}

static int freeze_listed(struct freezer *freezer, int children, const struct process *parent)
{
    auto_vec buffer text = {0};
    TRY(read_whole(children, &text));
    pid_t pid;
    for (char *at = text.at; (pid = (pid_t)strtol(at, &at, 10)) > 0;)
        TRY(freeze_child(freezer, pid, parent));
    return 0;
}

static int freeze_children(struct freezer *freezer, const struct process *process)
{
    if (process_is_zombie(process))
        return 0;
    TRY(freeze_listed(freezer, process->children, process));
    for (size_t i = 1; i < process->tasks.count; i++) {
        auto_fd int children = open_at(
            process->dir, SHORT_TEXT("task/%d/children", process->tasks.at[i].host), O_RDONLY);
        TRY(children);
        TRY(freeze_listed(freezer, children, process));
    }
    return 0;
}

/* Parents stop before their children, so a vfork child runs on to its exec. An orphan can move to
 * a list that was already read, so passes repeat until one finds nothing new. */
static int freeze_all(struct freezer *freezer)
{
    do {
        freezer->unsettled = false;
        TRY(freeze_listed(freezer, freezer->processes->init_children, NULL));
        for (size_t i = 0; i < freezer->order.count; i++)
            TRY(freeze_children(freezer, freezer->order.at[i]));
    } while (freezer->unsettled);
    return 0;
}

/* An orphan cannot be rebuilt in a session whose leader is not saved, so it stays the agent's. */
static void pin_agents_sessions(const struct freezer *freezer)
{
    for (bool grew = freezer->processes->agent; grew;) {
        grew = false;
        vec_each(each, &freezer->order)
            for (size_t i = 0; !(*each)->pinned && i < freezer->order.count; i++) {
                const struct process *other = freezer->order.at[i];
                if (other->of_agent && (other->status.pid == (*each)->parent ||
                                        other->status.session == (*each)->status.session))
                    grew = (*each)->pinned = (*each)->of_agent = true;
            }
    }
}

static void forget_unseen(struct processes *processes)
{
    size_t kept = 0;
    vec_each(process, &processes->all) {
        if ((*process)->seen)
            processes->all.at[kept++] = *process;
        else
            process_free(*process);
    }
    processes->all.count = kept;
}

int processes_freeze(struct processes *processes)
{
    vec_each(process, &processes->pinned)
        vec_push(&processes->all, *process);
    processes->pinned.count = 0;
    vec_each(process, &processes->all)
        (*process)->seen = false;
    struct freezer freezer = {.processes = processes};
    int result = freeze_all(&freezer);
    if (result == 0) {
        pin_agents_sessions(&freezer);
        forget_unseen(processes);
        processes->all.count = 0;
        vec_each(process, &freezer.order) {
            process_list *list = (*process)->pinned ? &processes->pinned : &processes->all;
            vec_push(list, *process);
        }
    }
    vec_free(&freezer.order);
    /* Later waits are for our own calls, which may come after minutes of copying. */
    if (freezer.timed)
        tasks_deadline(0);
    return result;
}

void processes_thaw(struct processes *processes)
{
    vec_each(process, &processes->all)
        process_thaw(*process);
    vec_each(process, &processes->pinned)
        process_thaw(*process);
}

int processes_kill_unseen(struct processes *processes)
{
    bool any = false;
    vec_each(process, &processes->all)
        if (!(*process)->seen)
            any = true, pidfd_send_signal((*process)->pidfd, SIGKILL, NULL, 0);
    vec_each(process, &processes->all)
        vec_each(task, &(*process)->tasks)
            while (!(*process)->seen && task->state != TASK_DEAD)
                TRY(note_next(processes, *process));
    forget_unseen(processes);
    return any ? jail_sync(processes->jail) : 0;
}
