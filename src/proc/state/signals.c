#include "proc/state/signals.h"

#include <sys/ptrace.h>

#include "base/error.h"

int signals_peek(const struct task *task, bool shared, signal_list *pending)
{
    for (;;) {
        siginfo_t batch[8];
        struct __ptrace_peeksiginfo_args range = {
            pending->count, shared ? PTRACE_PEEKSIGINFO_SHARED : 0, COUNT(batch)};
        long count = ptrace(PTRACE_PEEKSIGINFO, task->host, &range, batch);
        if (count < 0)
            return fail_errno("read its pending signals");
        for (long i = 0; i < count; i++)
            vec_push(pending, batch[i]);
        if (count < (long)COUNT(batch))
            return 0;
    }
}

static bool is_owed(int signal)
{
    return signal == SIGTRAP || signal == SIGSTOP;
}

void signals_add_owed(const struct task *task, signal_list *pending)
{
    for (int signal = 1; signal <= SIGSTOP; signal++)
        if (task->owed & signal_bit(signal))
            vec_push(pending, (siginfo_t){.si_signo = signal});
}

uint64_t signals_owed(const struct process_image *image, const struct thread_image *thread)
{
    uint64_t owed = 0;
    vec_each(info, &thread->pending)
        owed |= is_owed(info->si_signo) ? signal_bit(info->si_signo) : 0;
    vec_each(info, &image->pending)
        if (is_owed(info->si_signo) && thread == image->threads.at)
            owed |= signal_bit(info->si_signo);
    return owed;
}

/* SIGCHLD's flags matter even with the default handler. */
static uint64_t customized(const struct status *status)
{
    return status->caught | status->ignored | signal_bit(SIGCHLD);
}

void signals_plan_query(struct plan *plan, const struct status *status, remote_address actions)
{
    for (int signal = 1; signal <= SIGNAL_COUNT; signal++)
        if (customized(status) & signal_bit(signal))
            plan_add(plan, rt_sigaction, signal, 0,
                     actions + (size_t)(signal - 1) * sizeof(struct signal_action), 8);
}

void signals_plan_actions(struct plan *plan, const struct status *live,
                          const struct process_image *image)
{
    for (int signal = 1; signal <= SIGNAL_COUNT; signal++) {
        if (!((customized(live) | customized(&image->status)) & signal_bit(signal)))
            continue;
        remote_address action =
            plan_data(plan, &image->answers.actions[signal - 1], sizeof(struct signal_action));
        plan_add(plan, rt_sigaction, signal, action, 0, 8);
    }
}

static int plan_flush(struct plan *plan, const struct task *task, bool shared)
{
    auto_vec signal_list pending = {0};
    TRY(signals_peek(task, shared, &pending));
    vec_each(info, &pending) {
        remote_address set = plan_data(plan, &(uint64_t){signal_bit(info->si_signo)}, 8);
        remote_address no_wait = plan_data(plan, NULL, sizeof(struct timespec));
        plan_add_with(plan, CALL_MAY_FAIL, rt_sigtimedwait, set, 0, no_wait, 8);
    }
    return 0;
}

int signals_plan_queue(struct plan *plan, const struct task *task,
                       const struct process_image *image, const struct thread_image *thread)
{
    pid_t pid = image->status.pid;
    TRY(plan_flush(plan, task, false));
    if (thread->id == pid) {
        TRY(plan_flush(plan, task, true));
        vec_each(info, &image->pending) {
            remote_address at = plan_data(plan, info, sizeof *info);
            if (!is_owed(info->si_signo))
                plan_add(plan, rt_sigqueueinfo, pid, info->si_signo, at);
        }
    }
    vec_each(info, &thread->pending) {
        remote_address at = plan_data(plan, info, sizeof *info);
        if (!is_owed(info->si_signo))
            plan_add(plan, rt_tgsigqueueinfo, pid, thread->id, info->si_signo, at);
    }
    return 0;
}
