#include "proc/ptrace/task.h"

#include <linux/rseq.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "base/index.h"
#include "base/io.h"
#include "jail/kernel_state.h"

#define GET_RSEQ_CONFIGURATION 0x420f

enum { ALWAYS = PTRACE_O_EXITKILL | PTRACE_O_TRACESYSGOOD };

/* Statuses, plus one, that came while another task was awaited. */
static struct index reaped;

void task_set_options(const struct task *task, long options)
{
    ptrace(PTRACE_SETOPTIONS, task->host, 0, ALWAYS | options);
}

int task_seize(struct task *task, bool follow)
{
    long options = ALWAYS;
    if (follow)
        options |= PTRACE_O_TRACEFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC;
    arch_before_stop(task->host, &task->stop);
    if (ptrace(PTRACE_SEIZE, task->host, 0, options) < 0)
        return fail_errno("attach");
    index_remove(&reaped, (uint64_t)task->host);
    task->state = TASK_STOPPING;
    task->altered = false;
    task->owed = 0;
    ptrace(PTRACE_INTERRUPT, task->host, 0, 0);
    return 0;
}

/* No program expects a call to fail because it waited for the keeper. */
static void restart_if_reported(registers *regs)
{
    struct call call;
    if (!arch_stopped_call(regs, &call) || call.result != RESTART_IF_ASKED)
        return;
    struct seccomp_data data = {.nr = (int)call.number};
    memcpy(data.args, call.arguments, sizeof data.args);
    if (kernel_rule_for(&data)->report)
        arch_restart_always(regs);
}

int task_read_rseq(const struct task *task, struct rseq_area *rseq)
{
    if (ptrace(GET_RSEQ_CONFIGURATION, task->host, sizeof *rseq, rseq) < 0)
        return fail_errno("read its rseq area");
    return 0;
}

/* Does for a stopped thread what the kernel does for a preempted one. After our calls it would no
 * longer know that the thread was in a critical section. */
static void rseq_abort_section(struct task *task)
{
    remote_address at = arch_running_at(&task->regs), current;
    struct rseq_area area;
    struct rseq_cs section;
    if (at && task_read_rseq(task, &area) == 0 && area.address &&
        task_read(task, area.address + offsetof(struct rseq, rseq_cs), &current, sizeof current) &&
        current && task_read(task, current, &section, sizeof section) &&
        at - section.start_ip < section.post_commit_offset)
        arch_go_to(&task->regs, section.abort_ip);
}

static int hold(struct task *task, int signal)
{
    /* If these fail it was killed, and its end is the next status. */
    if (arch_hold(task->host, &task->regs, &task->stop) < 0 ||
        ptrace(PTRACE_GETSIGMASK, task->host, sizeof task->blocked, &task->blocked) < 0)
        return errno == ESRCH ? 0 : fail_errno("read registers");
    registers found = task->regs;
    arch_hide_interruption(&task->regs, &task->sleep);
    sleep_memo_note(&task->sleep, &task->regs);
    restart_if_reported(&task->regs);
    rseq_abort_section(task);
    task->asleep_since = task->held_at = monotonic_ns();
    task->is_mended = false;
    task->altered = memcmp(&found, &task->regs, sizeof found) != 0;
    task->stop_signal = signal == SIGTRAP ? 0 : signal;
    task->state = TASK_HELD;
    return 0;
}

int task_note(struct task *task, int status)
{
    if (!WIFSTOPPED(status)) {
        task->state = TASK_DEAD;
        return 0;
    }
    int event = status >> 16;
    if (event == PTRACE_EVENT_STOP)
        return hold(task, WSTOPSIG(status));
    /* A signal came first. It is delivered, and any stop uses up the request for ours. */
    ptrace(PTRACE_INTERRUPT, task->host, 0, 0);
    ptrace(PTRACE_CONT, task->host, 0, event ? 0 : WSTOPSIG(status));
    return 0;
}

/* The end of a leader, and an exec, are reported only after the ends of the other threads, so a
 * wait for such a task alone could last for ever. But a wait for any task costs time for each. */
static int next_status(const struct task *task)
{
    pid_t wanted = task->host;
    bool is_safe_alone = task->state == TASK_HELD && !task->leads_threads;
    int status = (int)index_get(&reaped, (uint64_t)wanted) - 1;
    if (status >= 0)
        return index_remove(&reaped, (uint64_t)wanted), status;
    for (;;) {
        pid_t pid = waitpid(wanted, &status, __WALL | (is_safe_alone ? 0 : WNOHANG));
        if (pid == 0)
            pid = waitpid(-1, &status, __WALL);
        if (pid == wanted)
            return status;
        if (pid < 0 && errno == EINTR)
            return fail(-ETIMEDOUT, "it does not stop");
        /* A thread that calls exec loses its id without a report. */
        if (pid < 0)
            return errno == ECHILD ? W_EXITCODE(0, SIGKILL) : fail_errno("wait");
        index_put(&reaped, (uint64_t)pid, (uint64_t)status + 1);
    }
}

int task_wait(struct task *task)
{
    int status = next_status(task);
    if (status >= 0 && !WIFSTOPPED(status))
        task->state = TASK_DEAD;
    return status;
}

int task_await(struct task *task)
{
    while (task->state == TASK_STOPPING) {
        int status = task_wait(task);
        TRY(status);
        TRY(task_note(task, status));
    }
    return task->state == TASK_HELD ? 0 : fail(-ESRCH, "it was killed");
}

int task_await_stop(struct task *task, int wanted, int request, registers *regs)
{
    for (;;) {
        int status = task_wait(task);
        TRY(status);
        if (task->state == TASK_DEAD)
            return fail(-ESRCH, "it was killed");
        int event = status >> 16, signal = WSTOPSIG(status);
        unsigned long child;
        if (!event && signal == wanted)
            return arch_read_registers(task->host, regs) < 0 ? fail_errno("read registers") : 0;
        if (!event && signal != SIGSTOP && signal != SIGTRAP)
            return fail(-EFAULT, "deltabox's code in it met SIG%s", sigabbrev_np(signal));
        if (!event)
            task->owed |= signal_bit(signal);
        else if (event == PTRACE_EVENT_STOP)
            task->stop_signal = signal == SIGTRAP ? task->stop_signal : signal;
        else if (!ptrace(PTRACE_GETEVENTMSG, task->host, 0, &child))
            task->newborn = (pid_t)child;
        ptrace(request, task->host, 0, 0);
    }
}

int task_next_call_stop(struct task *task, registers *regs)
{
    ptrace(PTRACE_SYSCALL, task->host, 0, 0);
    return task_await_stop(task, CALL_STOP, PTRACE_SYSCALL, regs);
}

/* Lets the kernel make the task's call again, as far as its start. */
static inline int probe_restart(struct task *task, bool must_end)
{
    registers regs;
    TRY(task_next_call_stop(task, &regs));
    arch_note_probe(&task->regs, &regs);
    arch_forget_call(task->host);
    return must_end ? task_next_call_stop(task, &regs) : 0;
}

int task_run(struct task *task, const registers *regs, int request)
{
    uint64_t blocked = ~signal_bit(SIGTRAP);
    task->altered = true;
    if (ptrace(PTRACE_SETSIGMASK, task->host, sizeof blocked, &blocked) < 0)
        return fail_errno("run a call");
    if (ARCH_FORGETS_CALLS && arch_must_probe(&task->regs, &task->stop))
        TRY(probe_restart(task, request == PTRACE_SYSCALL));
    if (arch_write_registers(task->host, regs) < 0 || ptrace(request, task->host, 0, 0) < 0)
        return fail_errno("run a call");
    return 0;
}

bool task_read(const struct task *task, remote_address address, void *into, size_t size)
{
    return read_remote(task->host, address, into, size);
}

bool task_write(const struct task *task, remote_address address, const void *from, size_t size)
{
    return write_remote(task->host, address, from, size);
}

static bool is_interrupted(const registers *regs)
{
    struct call call;
    return arch_stopped_call(regs, &call) && arch_is_interruption(call.result);
}

/* A signal that comes during the pause must find the task in its call. So the task enters the call,
 * which is skipped, and ends with its interruption. To let it go at the call's start would not do:
 * a detach acts like a signal, and would cut the call short. */
static inline void enter_call_again(struct task *task)
{
    registers regs;
    if (task_run(task, &task->regs, PTRACE_SYSCALL) < 0 ||
        task_await_stop(task, CALL_STOP, PTRACE_SYSCALL, &regs) < 0)
        return;
    arch_forget_call(task->host);
    if (task_next_call_stop(task, &regs) == 0)
        arch_interrupt_call(task->host, &task->regs);
}

static void release(struct task *task, bool may_wait)
{
    if (task->state == TASK_HELD) {
        sleep_memo_note(&task->sleep, &task->regs);
        if (task->altered) {
            if (ARCH_FORGETS_CALLS && may_wait && is_interrupted(&task->regs))
                CLEAN_UP(enter_call_again(task));
            else
                arch_write_registers(task->host, &task->regs);
            arch_release(task->host, &task->stop);
            ptrace(PTRACE_SETSIGMASK, task->host, sizeof task->blocked, &task->blocked);
        }
        for (int signal = 1; task->owed; signal++, task->owed >>= 1)
            if (task->owed & 1)
                syscall(SYS_tkill, task->host, signal);
        ptrace(PTRACE_DETACH, task->host, 0, 0);
        task->released_at = monotonic_ns();
    }
    if (task->state != TASK_DEAD)
        task->state = TASK_FREE;
}

void task_release(struct task *task)
{
    release(task, true);
}

void task_kill(struct task *task)
{
    if (task->state == TASK_FREE || task->state == TASK_DEAD)
        return;
    kill(task->host, SIGKILL);
    while (task->state != TASK_DEAD && task_wait(task) >= 0)
        ;
}

static void interrupt_wait(int signal)
{
    (void)signal;
}

void tasks_deadline(unsigned seconds)
{
    static bool installed;
    if (!installed)
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt_wait}, NULL);
    installed = true;
    /* It repeats, in case it first fires between two waits. */
    struct itimerval timer = {.it_value.tv_sec = seconds, .it_interval.tv_sec = seconds != 0};
    setitimer(ITIMER_REAL, &timer, NULL);
}

static void let_go(pid_t pid, int status)
{
    struct task late = {.host = pid};
    if (status >> 16 == PTRACE_EVENT_STOP && hold(&late, WSTOPSIG(status)) == 0)
        release(&late, false);
    else if (WIFSTOPPED(status))
        ptrace(PTRACE_DETACH, pid, 0, status >> 16 ? 0 : WSTOPSIG(status));
}

void tasks_reap(void)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;)
        let_go(pid, status);
    for (size_t i = 0; i < reaped.size; i++)
        if (reaped.slots[i].key)
            let_go((pid_t)reaped.slots[i].key, (int)reaped.slots[i].value - 1);
    index_free(&reaped);
}
