#include "proc/ptrace/freeze.h"

#include <poll.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "base/io.h"
#include "proc/ptrace/asleep.h"
#include "proc/refuse.h"

enum { PATIENCE_SECONDS = 10 };

struct freezer {
    struct processes *processes;
    const struct index *spared;
    VEC(struct process *) order;
    bool timed;
    bool must_repeat; /* something was born or died, so the lists of children may have changed */
};

static struct task *find_task(const struct process *process, pid_t host_id)
{
    vec_each(task, &process->tasks)
        if (task->host == host_id)
            return task;
    return NULL;
}

static int await_stops(const struct process *process)
{
    vec_each(task, &process->tasks) {
        int result = task->state == TASK_STOPPING ? task_await(task) : 0;
        if (task->state != TASK_DEAD)
            TRY(result);
    }
    return 0;
}

/* A task that has ended, or is about to, counts as dead. */
static int seize(const struct process *process, struct task *task)
{
    asleep_note(process, task);
    int result = task_seize(task, false);
    if (result == 0)
        return 0;
    struct status status;
    if (process_task_status(process, task->host, &status) < 0 || strchr("ZX", status.state)) {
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
        if (!task && process_task_status(process, host_id, &status) == 0) {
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

/* Asks the tasks that it had last time to stop. A signal that a process ignores is queued once its
 * leader is traced, and would wake another thread, so the leader comes last. */
static int seize_known(struct process *process)
{
    for (size_t i = process->tasks.count; i-- > 0;) {
        struct task *task = &process->tasks.at[i];
        bool is_known = task == process->tasks.at
                            ? task->state == TASK_FREE || task->state == TASK_DEAD
                            : task->state == TASK_FREE &&
                                  syscall(SYS_tgkill, process->host, task->host, 0) == 0;
        if (is_known)
            TRY(seize(process, task));
    }
    return 0;
}

/* Gives -ESRCH or -ENOENT if the process is gone. */
static int stop(struct process *process)
{
    int64_t deadline = monotonic_ns() + PATIENCE_SECONDS * 1000000000LL;
    TRY(seize_known(process));
    for (;;) {
        TRY(await_stops(process));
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
    vec_each(task, &process->tasks)
        asleep_backdate(process, task);
    process->tasks.at->id = process->status.pid;
    process->tasks.at->leads_threads = process->tasks.count > 1;
    if (process->tasks.at->state == TASK_DEAD)
        process->status.state = 'Z';
    return 0;
}

/* A record whose process has been reaped is about an earlier owner of the pid. */
static bool is_current(const struct process *process)
{
    return pidfd_send_signal(process->pidfd, 0, NULL, 0) == 0;
}

static int find_or_open(struct processes *processes, pid_t host_pid, struct process **ret)
{
    vec_each(known, &processes->all)
        if ((*known)->host == host_pid && is_current(*known))
            return *ret = *known, 0;
    TRY(process_open(processes->store, host_pid, ret));
    vec_push(&processes->all, *ret);
    return 0;
}

static bool is_agent(const struct processes *processes, struct process *process)
{
    return processes->agent && status_read(process->status_fd, &process->status) == 0 &&
           process->status.pid == processes->agent;
}

static void start_deadline(struct freezer *freezer)
{
    if (!freezer->timed)
        tasks_deadline(PATIENCE_SECONDS);
    freezer->timed = true;
}

/* One that is traced, half ended or does not stop is in the way of no other. */
static int stop_or_refuse(struct process *process)
{
    int result = stop(process);
    if (result != -EBUSY && result != -ENOTSUP && result != -ETIMEDOUT)
        return result;
    if (result != -ETIMEDOUT)
        CLEAN_UP(await_stops(process));
    TRY(status_read(process->status_fd, &process->status));
    /* Its main thread may look like a zombie. */
    process->status.state = 'R';
    process_refuse(process, fail_in_process(process, result));
    return 0;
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
    start_deadline(freezer);
    if (result == 0) {
        process->of_agent = above ? above->of_agent : is_agent(freezer->processes, process);
        process->pinned =
            process->of_agent ||
            (above ? above->pinned : freezer->processes->has_pins && jail_is_pinned(host_pid));
        result = stop_or_refuse(process);
    }
    bool gone = result == -ESRCH || result == -ENOENT;
    if (result < 0 && !gone) {
        if (process && status_read(process->status_fd, &process->status) == 0)
            fail_in_process(process, result);
        return result;
    }
    freezer->must_repeat |= gone;
    if (gone || (parent == 1 && process_is_zombie(process)))
        return freezer->processes->has_unreaped = true, 0;
    freezer->must_repeat = process->seen = process->may_adopt = true;
    process->parent = parent;
    vec_push(&freezer->order, process);
    return 0;
}

static int freeze_listed(struct freezer *freezer, int children, struct process *parent)
{
    auto_vec buffer text = {0};
    TRY(read_whole(children, &text));
    if (parent && text.count)
        parent->may_adopt = true;
    pid_t pid;
    for (char *at = text.at; (pid = (pid_t)strtol(at, &at, 10)) > 0;)
        if (!index_get(freezer->spared, (uint64_t)pid))
            TRY(freeze_child(freezer, pid, parent));
    return 0;
}

static int freeze_children(struct freezer *freezer, struct process *process)
{
    if (process_is_zombie(process) || !process->may_adopt)
        return 0;
    process->may_adopt = false;
    TRY(freeze_listed(freezer, process->children, process));
    for (size_t i = 1; i < process->tasks.count; i++) {
        if (process->tasks.at[i].state != TASK_HELD)
            continue;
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
        freezer->must_repeat = false;
        TRY(freeze_listed(freezer, freezer->processes->init_children, NULL));
        for (size_t i = 0; i < freezer->order.count; i++)
            TRY(freeze_children(freezer, freezer->order.at[i]));
    } while (freezer->must_repeat);
    return 0;
}

/* Known processes stop side by side. None of them is a vfork child any more. */
static int freeze(struct freezer *freezer)
{
    vec_each(process, &freezer->processes->all)
        if (is_current(*process))
            seize_known(*process);
    int result = freeze_all(freezer);
    if (result == 0 || result == -ETIMEDOUT)
        return result;
    start_deadline(freezer);
    vec_each(process, &freezer->processes->all)
        CLEAN_UP(await_stops(*process));
    return result;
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
    return processes_freeze_except(processes, &(struct index){0});
}

int processes_freeze_except(struct processes *processes, const struct index *spared)
{
    vec_each(process, &processes->pinned)
        vec_push(&processes->all, *process);
    vec_each(process, &processes->refused)
        vec_push(&processes->all, *process);
    processes->pinned.count = processes->refused.count = 0;
    vec_each(process, &processes->all) {
        (*process)->seen = false;
        error_clear(&(*process)->refusal);
    }
    struct freezer freezer = {.processes = processes, .spared = spared};
    int result = freeze(&freezer);
    if (result == 0) {
        pin_agents_sessions(&freezer);
        forget_unseen(processes);
        processes->all.count = 0;
        vec_each(process, &freezer.order) {
            process_list *list = (*process)->pinned ? &processes->pinned : &processes->all;
            vec_push(list, *process);
        }
        processes_set_refused_apart(processes);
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
        process_thaw(processes, *process);
    vec_each(process, &processes->pinned)
        process_thaw(processes, *process);
    vec_each(process, &processes->refused)
        process_thaw(processes, *process);
}

int processes_kill_unseen(struct processes *processes)
{
    bool any = processes->has_unreaped;
    processes->has_unreaped = false;
    vec_each(process, &processes->all)
        if (!(*process)->seen)
            any = true, pidfd_send_signal((*process)->pidfd, SIGKILL, NULL, 0);
    vec_each(process, &processes->all)
        vec_each(task, &(*process)->tasks)
            while (!(*process)->seen && task->state != TASK_DEAD)
                TRY(task_wait(task));
    forget_unseen(processes);
    return any ? jail_sync(processes->jail) : 0;
}

/* One that was running may have forked meanwhile. */
int processes_kill_refused(struct processes *processes)
{
    for (int round = 0; processes->refused.count; round++) {
        struct processes view = {
            .jail = processes->jail, .store = processes->store, .all = processes->refused};
        if (round == PATIENCE_SECONDS)
            return processes_check_none_refused(processes);
        vec_each(process, &view.all) {
            (*process)->seen = false;
            pidfd_send_signal((*process)->pidfd, SIGKILL, NULL, 0);
        }
        vec_each(process, &view.all)
            for (size_t i = (*process)->tasks.count; i-- > 0;)
                task_kill(&(*process)->tasks.at[i]);
        vec_each(process, &view.all)
            poll(&(struct pollfd){(*process)->pidfd, POLLIN, 0}, 1, 1000);
        forget_unseen(&view);
        processes->refused = view.all;
        TRY(jail_sync(processes->jail));
        TRY(processes_freeze(processes));
    }
    return 0;
}
