/* The registers of a thread that is stopped in a system call.
 *
 * The syscall instruction leaves its return address in rcx. So while rip equals rcx, rax is the
 * call's result. Once the kernel has stepped back to make the call again, rax is its number. */
#include <sys/syscall.h>

#include "base/io.h"
#include "proc/arch/arch.h"

static void get_arguments(const registers *regs, uint64_t *to)
{
    memcpy(to, (uint64_t[]){regs->rdi, regs->rsi, regs->rdx, regs->r10, regs->r8, regs->r9},
           6 * sizeof *to);
}

static bool has_returned(const registers *regs)
{
    return (int64_t)regs->orig_rax >= 0 && regs->rip == regs->rcx;
}

bool arch_stopped_call(const registers *regs, struct call *call)
{
    *call = (struct call){.number = regs->orig_rax, .result = (int64_t)regs->rax};
    get_arguments(regs, call->arguments);
    return has_returned(regs);
}

/* Whether it was stopped again on its way back into the call that it was last stopped in. */
static bool is_reentering(const registers *regs, const registers *last)
{
    registers expected = *last;
    expected.rip -= CALL_SIZE;
    expected.rax = (int64_t)last->rax == RESTART_BY_BLOCK ? SYS_restart_syscall : last->orig_rax;
    expected.orig_rax = regs->orig_rax;
    expected.eflags = regs->eflags;
    return last->rip && memcmp(regs, &expected, sizeof expected) == 0;
}

void arch_hide_interruption(registers *regs, const struct sleep_memo *memo)
{
    /* A signal that comes during the pause must find the task in its call. */
    if (is_reentering(regs, &memo->regs))
        *regs = memo->regs;
    struct call call;
    if (arch_stopped_call(regs, &call) && call_failed_by_stop(&call))
        regs->rax = (uint64_t)RESTART_UNLESS_HANDLED;
}

void arch_restart_always(registers *regs)
{
    regs->rax = (uint64_t)RESTART_ALWAYS;
}

void arch_detach_from_sleep(registers *regs, const struct sleep_memo *memo)
{
    if ((int64_t)regs->orig_rax < 0)
        return;
    if (regs->rax == SYS_restart_syscall && regs->rip + CALL_SIZE == regs->rcx) {
        regs->rip = regs->rcx;
        regs->rax = (uint64_t)RESTART_BY_BLOCK;
    }
    if (!has_returned(regs) || (int64_t)regs->rax != RESTART_BY_BLOCK)
        return;
    if (regs->orig_rax == SYS_restart_syscall && regs->rip == memo->regs.rip)
        regs->orig_rax = memo->number;
    /* The sleep of a task that was stopped by a signal before we ever saw it has no name. */
    regs->rax = (uint64_t)(regs->orig_rax == SYS_restart_syscall ? -EINTR : RESTART_UNLESS_HANDLED);
}

bool arch_is_continued(const registers *regs)
{
    return regs->rip == IN_STUB(stub_stepped) ||
           (regs->rip == IN_STUB(stub_waited) && arch_is_interruption((int64_t)regs->rax));
}

/* As if it had been stopped in that call. */
static void put_in_call(registers *regs, remote_address end, uint64_t number,
                        const uint64_t *arguments, int64_t result)
{
    regs->rip = regs->rcx = end;
    regs->orig_rax = number;
    regs->rax = (uint64_t)result;
    set_arguments(regs, arguments);
}

void arch_enter_continuation(pid_t task, registers *regs, struct continuation *rest)
{
    remote_address at = continuation_address(regs);
    get_arguments(regs, rest->arguments);
    rest->address = regs->rip;
    rest->flags = regs->r11;
    rest->number = regs->orig_rax;
    if (!write_remote(task, at, rest, sizeof *rest))
        return;
    regs->rsp = at;
    if (rest->ready.fd < 0)
        put_in_call(regs, IN_STUB(stub_stepped), rest->steps->number, rest->steps->arguments,
                    RESTART_UNLESS_HANDLED);
    else
        put_in_call(regs, IN_STUB(stub_waited), SYS_ppoll,
                    (uint64_t[6]){at + CONTINUATION_READY, 1, rest->limit}, RESTART_UNLESS_HANDLED);
}

bool arch_leave_continuation(pid_t task, registers *regs, struct continuation *rest)
{
    if (!read_remote(task, regs->rsp, rest, sizeof *rest))
        return false;
    int64_t done = rest->done + ((int64_t)regs->rax > 0 ? (int64_t)regs->rax : 0);
    put_in_call(regs, rest->address, rest->number, rest->arguments,
                done ? done : RESTART_UNLESS_HANDLED);
    regs->rsp += sizeof *rest + RED_ZONE;
    regs->r11 = regs->eflags = rest->flags;
    return true;
}
