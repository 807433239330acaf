#include "proc/process.h"

#include <sys/pidfd.h>
#include <sys/random.h>
#include <sys/wait.h>

#include "base/host.h"
#include "base/io.h"
#include "proc/fd/watched.h"
#include "proc/ptrace/interrupted.h"

int processes_start(struct processes *processes, struct jail *jail, struct store *store)
{
    *processes = (struct processes){
        .jail = jail, .store = store, .init_children = -1, .watched = watched_new()};
    auto_fd int dir = open_dir(AT_FDCWD, SHORT_TEXT("/proc/%d/task/%d", jail->init, jail->init));
    TRY(dir);
    processes->init_children = open_at(dir, "children", O_RDONLY);
    if (processes->init_children < 0)
        return fail_context(processes->init_children, "this kernel lacks CONFIG_PROC_CHILDREN");
    auto_fd int status_fd = open_at(dir, "status", O_RDONLY);
    TRY(status_fd);
    struct status status;
    TRY(status_read(status_fd, &status));
    processes->seccomp_filters = status.seccomp_filters;
    return 0;
}

void processes_forget(struct processes *processes)
{
    process_list *lists[] = {&processes->all, &processes->pinned, &processes->refused,
                             &processes->asleep};
    for (size_t i = 0; i < COUNT(lists); i++) {
        vec_each(process, lists[i])
            process_free(*process);
        vec_free(lists[i]);
    }
}

void processes_release(struct processes *processes)
{
    if (!processes->jail)
        return;
    processes_forget(processes);
    watched_free(processes->watched);
    vec_free(&processes->aio);
    index_free(&processes->linked);
    close_fd(&processes->init_children);
    processes->jail = NULL;
}

struct process *processes_find(const struct processes *processes, pid_t pid)
{
    vec_each(process, &processes->all)
        if ((*process)->status.pid == pid)
            return *process;
    return NULL;
}

bool processes_is_asleep(const struct processes *processes, pid_t pid)
{
    return processes_find(&(struct processes){.all = processes->asleep}, pid);
}

static int open_handles(struct process *process)
{
    TRY(process->dir = open_dir(AT_FDCWD, SHORT_TEXT("/proc/%d", process->host)));
    process->pidfd = pidfd_open(process->host, 0);
    if (process->pidfd < 0)
        return fail_errno("open a pidfd");
    TRY(process->status_fd = open_at(process->dir, "status", O_RDONLY));
    process->children =
        open_at(process->dir, SHORT_TEXT("task/%d/children", process->host), O_RDONLY);
    return process->children;
}

int process_open(struct store *store, pid_t host_pid, struct process **ret)
{
    struct process *process = allocate(1, sizeof *process);
    process->host = host_pid;
    process->dir = process->pidfd = process->status_fd = process->children = -1;
    process->fd_dir = process->fdinfo_dir = -1;
    memory_init(&process->memory, store, host_pid);
    vec_push(&process->tasks, (struct task){.host = host_pid});
    int result = open_handles(process);
    if (result < 0) {
        process_free(process);
        return result;
    }
    *ret = process;
    return 0;
}

void process_free(struct process *process)
{
    memory_close(&process->memory);
    int *handles[] = {&process->dir,      &process->pidfd,  &process->status_fd,
                      &process->children, &process->fd_dir, &process->fdinfo_dir};
    for (size_t i = 0; i < COUNT(handles); i++)
        close_fd(handles[i]);
    vec_free(&process->tasks);
    error_clear(&process->refusal);
    free(process);
}

int process_self(struct process **ret)
{
    static struct process *self;
    if (!self || self->host != getpid()) {
        if (self)
            process_free(self);
        self = NULL;
        TRY(process_open(NULL, getpid(), &self));
        self->fd_dir = open_dir(self->dir, "fd");
        self->fdinfo_dir = open_dir(self->dir, "fdinfo");
        format_into(self->status.name, sizeof self->status.name, "a descriptor in a socket");
    }
    *ret = self;
    return 0;
}

static int set_dumpable(struct process *process, bool dumpable)
{
    struct call call = {SYS_prctl, {PR_SET_DUMPABLE, dumpable}, 0, 0};
    TRY(call_without_stub(process->tasks.at, process->memory.layout->vdso, &call));
    process->exposed = dumpable;
    return 0;
}

/* Rootless, the /proc files of a process that is not dumpable belong to the host's root. */
static int expose(const struct processes *processes, struct process *process)
{
    struct stat status;
    if (host.privileged || (fstatat(process->dir, "fd", &status, 0) == 0 &&
                            status.st_uid == process->status.credentials.uids[1]))
        return 0;
    TRY(process_check_callable(processes, process));
    /* An open directory keeps its old owner. */
    close_fd(&process->fd_dir);
    close_fd(&process->fdinfo_dir);
    return set_dumpable(process, true);
}

/* Starts a new generation if the process has called exec. */
int process_read_layout(struct process *process)
{
    struct layout *before = process->memory.layout ? layout_hold(process->memory.layout) : NULL;
    int result = memory_read_layout(&process->memory, process->dir);
    if (result == -ESRCH) {
        memory_close(&process->memory);
        process->generation = 0;
        result = memory_read_layout(&process->memory, process->dir);
    }
    if (process->memory.layout != before)
        process->rest.capture = 0;
    layout_drop(before);
    return result;
}

static int read_layout(struct process *process)
{
    int result = process_read_layout(process);
    process->is_inspected = result == 0;
    return result;
}

void process_note_rest(const struct processes *processes, struct process *process, uint64_t capture)
{
    bool may_share = processes->shares_with_pinned || processes->refused.count;
    process->rest = (struct rest){may_share ? 0 : capture, monotonic_ns(), 0,
                                  processes->pinned.count ? UINT64_MAX : processes->commands};
}

struct task *process_task(const struct process *process, pid_t id, size_t likely)
{
    if (process->tasks.at[likely].id == id)
        return &process->tasks.at[likely];
    vec_each(task, &process->tasks)
        if (task->id == id)
            return task;
    return NULL;
}

static bool ensure_stub(const struct processes *processes, struct process *process,
                        struct task *task)
{
    return process_check_callable(processes, process) == 0 &&
           (process->is_inspected || read_layout(process) == 0) &&
           memory_ensure_stub(&process->memory, process->dir, task) == 0;
}

void process_mend_calls(const struct processes *processes, struct process *process)
{
    vec_each(task, &process->tasks) {
        bool is_due = task->state == TASK_HELD && !task->is_mended;
        if (is_due && interrupted_is_in_doubt(task) && ensure_stub(processes, process, task))
            interrupted_settle(task);
        if (is_due && interrupted_may_continue(task) && ensure_stub(processes, process, task))
            interrupted_continue(process, task);
        task->is_mended = true;
    }
}

void process_thaw(const struct processes *processes, struct process *process)
{
    process_mend_calls(processes, process);
    if (process->exposed)
        set_dumpable(process, false);
    vec_each(task, &process->tasks) {
        if (task->state == TASK_HELD)
            interrupted_resume(task);
        task_release(task);
    }
    process->is_inspected = false;
    process->memory.is_current = false;
}

int process_check_callable(const struct processes *processes, const struct process *process)
{
    if (process->has_own_filter || process->status.seccomp_filters != processes->seccomp_filters)
        return fail(-ENOTSUP, "it has a seccomp filter of its own");
    return 0;
}

int process_task_status(const struct process *process, pid_t host_id, struct status *status)
{
    auto_fd int fd = open_at(process->dir, SHORT_TEXT("task/%d/status", host_id), O_RDONLY);
    TRY(fd);
    return status_read(fd, status);
}

static void find_own_filters(const struct processes *processes, struct process *process)
{
    struct status status;
    process->has_own_filter = false;
    for (size_t i = 1; i < process->tasks.count; i++)
        process->has_own_filter |=
            process_task_status(process, process->tasks.at[i].host, &status) == 0 &&
            status.seccomp_filters != processes->seccomp_filters;
}

/* It may have made a reported call before it had a record, or have what its parent set. */
static int start_generation(const struct processes *processes, struct process *process)
{
    if (usage_has(processes->usage.reports, REPORT_ADVICE))
        process->memory.layout->advice = ADVICE_STALE;
    process->may_lock_future = usage_has(processes->usage.reports, REPORT_LOCK_ALL);
    TRY(exec_facts_read(process->dir, &process->exec, &process->exit_signal));
    if (getrandom(&process->generation, sizeof process->generation, 0) < 0)
        return fail_errno("getrandom");
    return 0;
}

int process_inspect(const struct processes *processes, struct process *process)
{
    TRY(read_layout(process));
    if (!process->generation && usage_has(processes->usage.reports, REPORT_SETTING))
        find_own_filters(processes, process);
    TRY(expose(processes, process));
    if (!process->generation)
        TRY(start_generation(processes, process));
    if (process->fd_dir < 0)
        TRY(process->fd_dir = open_dir(process->dir, "fd"));
    if (process->fdinfo_dir < 0)
        TRY(process->fdinfo_dir = open_dir(process->dir, "fdinfo"));
    return 0;
}

int process_attach(struct process *process)
{
    return memory_attach(&process->memory, process->dir, process->pidfd, process->tasks.at);
}

void process_try_plan(const struct processes *processes, struct process *process, struct plan *plan)
{
    if (plan->calls.count && process_check_callable(processes, process) == 0 &&
        process_attach(process) == 0)
        plan_run(plan, process->tasks.at);
}

int process_wait_status(const struct processes *processes, const struct process *child,
                        int *wait_status)
{
    struct process *parent = processes_find(processes, child->parent);
    *wait_status = 0;
    if (!parent)
        return process_is_zombie(child) ? fail(-ESRCH, "it has no parent") : 0;
    TRY(process_check_callable(processes, parent));
    TRY(process_attach(parent));
    auto_plan struct plan plan = {0};
    remote_address at = plan_data(&plan, NULL, sizeof(siginfo_t));
    plan_add(&plan, waitid, P_PID, child->status.pid, at,
             WEXITED | WSTOPPED | WNOWAIT | WNOHANG | __WALL, 0);
    TRY(plan_run(&plan, parent->tasks.at));
    const siginfo_t *end = plan_local(&plan, at);
    *wait_status = end->si_code == CLD_EXITED ? W_EXITCODE(end->si_status, 0)
                   : end->si_code == CLD_STOPPED
                       ? W_STOPCODE(end->si_status)
                       : end->si_status | (end->si_code == CLD_DUMPED ? WCOREFLAG : 0);
    return 0;
}

static pid_t failed_pid;

int fail_in_pid(pid_t pid, const char *name, int code)
{
    if (code >= 0)
        return code;
    failed_pid = pid;
    return fail_context(code, "pid %d (%s)", pid, name);
}

int fail_in_process(const struct process *process, int code)
{
    return fail_in_pid(process->status.pid, process->status.name, code);
}

pid_t process_take_failed_pid(void)
{
    pid_t pid = failed_pid;
    failed_pid = 0;
    return pid;
}
