#include "proc/process.h"

#include <sys/pidfd.h>
#include <sys/random.h>
#include <sys/wait.h>

#include "base/host.h"
#include "base/io.h"
#include "proc/fd/watched.h"

int processes_start(struct processes *processes, struct jail *jail)
{
    *processes = (struct processes){.jail = jail, .init_children = -1, .watched = watched_new()};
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
    vec_each(process, &processes->all)
        process_free(*process);
    vec_free(&processes->all);
    vec_each(process, &processes->pinned)
        process_free(*process);
    vec_free(&processes->pinned);
}

void processes_release(struct processes *processes)
{
    if (!processes->jail)
        return;
    processes_forget(processes);
    watched_free(processes->watched);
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

int process_open(pid_t host_pid, struct process **ret)
{
    struct process *process = allocate(1, sizeof *process);
    process->host = host_pid;
    process->dir = process->pidfd = process->status_fd = process->children = -1;
    process->fd_dir = process->fdinfo_dir = -1;
    memory_init(&process->memory, host_pid);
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
    free(process);
}

int process_self(struct process **ret)
{
    static struct process *self;
    if (!self || self->host != getpid()) {
        if (self)
            process_free(self);
        self = NULL;
        TRY(process_open(getpid(), &self));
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

void process_thaw(struct process *process)
{
    if (process->exposed)
        set_dumpable(process, false);
    vec_each(task, &process->tasks)
        task_release(task);
    process->memory.is_current = false;
}

int process_check_callable(const struct processes *processes, const struct process *process)
{
    if (process->status.seccomp_filters != processes->seccomp_filters)
        return fail(-ENOTSUP, "it has a seccomp filter of its own");
    return 0;
}

int process_inspect(const struct processes *processes, struct process *process)
{

    int result = memory_read_layout(&process->memory, process->dir);
    if (result == -ESRCH) {
        memory_close(&process->memory);
        process->lineage = 0;
        result = memory_read_layout(&process->memory, process->dir);
    }
    TRY(result);
    TRY(expose(processes, process));
    if (!process->lineage) {
        TRY(exec_facts_read(process->dir, &process->exec));
        if (getrandom(&process->lineage, sizeof process->lineage, 0) < 0)
            return fail_errno("getrandom");
    }
    if (process->fd_dir < 0)
        TRY(process->fd_dir = open_dir(process->dir, "fd"));
    if (process->fdinfo_dir < 0)
        TRY(process->fdinfo_dir = open_dir(process->dir, "fdinfo"));
    return 0;
}

int process_mend_transfers(const struct processes *processes, struct process *process)
{
    vec_each(task, &process->tasks) {
        if (task->state != TASK_HELD || !arch_transfer_is_short(&task->regs) ||
            process_check_callable(processes, process) < 0)
            continue;
        if (!process->memory.layout->has_stub) {
            TRY(stub_install(task, process->memory.layout->vdso));
            TRY(memory_read_layout(&process->memory, process->dir));
        }
        task->altered |= arch_continue_transfer(task->host, &task->regs);
    }
    return 0;
}

int process_attach(struct process *process)
{
    return memory_attach(&process->memory, process->dir, process->pidfd, process->tasks.at);
}

int process_zombie_status(const struct processes *processes, const struct process *zombie,
                          int *wait_status)
{
    struct process *parent = processes_find(processes, zombie->parent);
    TRY(parent ? process_check_callable(processes, parent) : fail(-ESRCH, "it has no parent"));
    TRY(process_attach(parent));
    auto_plan struct plan plan = {0};
    remote_address at = plan_data(&plan, NULL, sizeof(siginfo_t));
    plan_add(&plan, waitid, P_PID, zombie->status.pid, at, WEXITED | WNOWAIT | WNOHANG | __WALL, 0);
    TRY(plan_run(&plan, parent->tasks.at));
    const siginfo_t *end = plan_local(&plan, at);
    *wait_status = end->si_code == CLD_EXITED
                       ? W_EXITCODE(end->si_status, 0)
                       : end->si_status | (end->si_code == CLD_DUMPED ? WCOREFLAG : 0);
    return 0;
}

int process_blame(const struct process *process, int code)
{
    if (code >= 0)
        return code;
    return fail_context(code, "pid %d (%s)", process->status.pid, process->status.name);
}
