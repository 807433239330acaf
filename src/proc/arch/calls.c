/* The registers of a thread that is stopped in a system call.
 *
 * The syscall instruction leaves its return address in rcx. So while rip equals rcx, rax is the
 * call's result. Once the kernel has stepped back to make the call again, rax is its number. */
#include <sys/syscall.h>

#include "base/io.h"
#include "proc/arch/arch.h"

enum { CALL_SIZE = 2 };

#define IN_STUB(label) (STUB_START + (uint64_t)((label)-stub_code))
#define PLACE(member, offset) (offsetof(struct continuation, member) == (offset))
_Static_assert(offsetof(struct call_step, arguments) == STEP_ARGUMENTS &&
                   offsetof(struct call_step, whole) == STEP_WHOLE &&
                   sizeof(struct call_step) == STEP_SIZE && PLACE(ready, CONTINUATION_READY) &&
                   PLACE(last_events, CONTINUATION_LAST_EVENTS) &&
                   PLACE(expired, CONTINUATION_EXPIRED) && PLACE(limit, CONTINUATION_LIMIT) &&
                   PLACE(done, CONTINUATION_DONE) &&
                   sizeof(struct continuation) == CONTINUATION_SIZE,
               "the stub and saved stacks have this layout");

static void get_arguments(const registers *regs, uint64_t *to)
{
    memcpy(to, (uint64_t[]){regs->rdi, regs->rsi, regs->rdx, regs->r10, regs->r8, regs->r9},
           6 * sizeof *to);
}

void arch_set_arguments(registers *regs, const uint64_t *from)
{
    regs->rdi = from[0];
    regs->rsi = from[1];
    regs->rdx = from[2];
    regs->r10 = from[3];
    regs->r8 = from[4];
    regs->r9 = from[5];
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

bool arch_is_interruption(int64_t result)
{
    return result == RESTART_IF_ASKED || result == RESTART_ALWAYS ||
           result == RESTART_UNLESS_HANDLED || result == RESTART_BY_BLOCK;
}

void arch_note_call(const registers *regs, struct sleep_memo *memo)
{
    if (!has_returned(regs) || !arch_is_interruption((int64_t)regs->rax))
        return;
    if (regs->orig_rax != SYS_restart_syscall)
        memo->number = regs->orig_rax;
    else if (regs->rip != memo->regs.rip)
        memo->number = SYS_restart_syscall;
    memo->regs = *regs;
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

void arch_hide_interruption(registers *regs, struct sleep_memo *memo)
{
    /* A signal that comes during the pause must find the task in its call. */
    if (is_reentering(regs, &memo->regs))
        *regs = memo->regs;
    /* Only a handler may make a call fail so. close has done its work all the same. */
    if (has_returned(regs) && (int64_t)regs->rax == -EINTR && regs->orig_rax != SYS_close &&
        regs->orig_rax != SYS_restart_syscall)
        regs->rax = (uint64_t)RESTART_UNLESS_HANDLED;
    arch_note_call(regs, memo);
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

remote_address arch_continuation_address(const registers *regs)
{
    return regs->rsp - RED_ZONE - sizeof(struct continuation);
}

/* As if it had been stopped in that call. */
static void put_in_call(registers *regs, remote_address end, uint64_t number,
                        const uint64_t *arguments, int64_t result)
{
    regs->rip = regs->rcx = end;
    regs->orig_rax = number;
    regs->rax = (uint64_t)result;
    arch_set_arguments(regs, arguments);
}

void arch_enter_continuation(pid_t task, registers *regs, struct continuation *rest)
{
    remote_address at = arch_continuation_address(regs);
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
