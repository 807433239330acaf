/* The registers of a thread that is stopped in a system call, as stop.c has made them out. */
#include <sys/syscall.h>

#include "base/io.h"
#include "proc/arch/arch.h"

static int64_t result_of(const registers *regs)
{
    return (int64_t)regs->x[0];
}

static void get_arguments(const registers *regs, uint64_t *to)
{
    memcpy(to, regs->x, 6 * sizeof *to);
    to[0] = regs->first;
}

bool arch_stopped_call(const registers *regs, struct call *call)
{
    *call = (struct call){.number = (uint64_t)regs->number, .result = result_of(regs)};
    get_arguments(regs, call->arguments);
    return regs->number >= 0;
}

void arch_hide_interruption(registers *regs, const struct sleep_memo *memo)
{
    (void)memo;
    struct call call;
    if (arch_stopped_call(regs, &call) && call_failed_by_stop(&call))
        regs->x[0] = (uint64_t)RESTART_UNLESS_HANDLED;
}

void arch_restart_always(registers *regs)
{
    regs->x[0] = (uint64_t)RESTART_ALWAYS;
}

void arch_detach_from_sleep(registers *regs, const struct sleep_memo *memo)
{
    if (regs->number < 0 || result_of(regs) != RESTART_BY_BLOCK)
        return;
    if (regs->number == SYS_restart_syscall && regs->pc == memo->regs.pc)
        regs->number = (int64_t)(regs->x[8] = memo->number);
    /* The sleep of a task that was stopped by a signal before we ever saw it has no name. */
    regs->x[0] = (uint64_t)(regs->number == SYS_restart_syscall ? -EINTR : RESTART_UNLESS_HANDLED);
}

bool arch_is_continued(const registers *regs)
{
    return regs->pc == IN_STUB(stub_stepped) ||
           (regs->pc == IN_STUB(stub_waited) && arch_is_interruption(result_of(regs)));
}

/* As if it had been stopped in that call. */
static void put_in_call(registers *regs, remote_address end, uint64_t number,
                        const uint64_t *arguments, int64_t result)
{
    regs->pc = end;
    memcpy(regs->x, arguments, 6 * sizeof *arguments);
    regs->first = arguments[0];
    regs->number = (int64_t)(regs->x[8] = number);
    regs->x[0] = (uint64_t)result;
}

void arch_enter_continuation(pid_t task, registers *regs, struct continuation *rest)
{
    remote_address at = continuation_address(regs);
    get_arguments(regs, rest->arguments);
    rest->address = regs->pc;
    rest->flags = regs->pstate;
    rest->number = regs->x[8];
    /* Only an aligned stack pointer can address memory. */
    if (at % 16 || !write_remote(task, at, rest, sizeof *rest))
        return;
    regs->sp = at;
    if (rest->ready.fd < 0)
        put_in_call(regs, IN_STUB(stub_stepped), rest->steps->number, rest->steps->arguments,
                    RESTART_UNLESS_HANDLED);
    else
        put_in_call(regs, IN_STUB(stub_waited), SYS_ppoll,
                    (uint64_t[6]){at + CONTINUATION_READY, 1, rest->limit}, RESTART_UNLESS_HANDLED);
}

bool arch_leave_continuation(pid_t task, registers *regs, struct continuation *rest)
{
    if (!read_remote(task, regs->sp, rest, sizeof *rest))
        return false;
    int64_t done = rest->done + (result_of(regs) > 0 ? result_of(regs) : 0);
    put_in_call(regs, rest->address, rest->number, rest->arguments,
                done ? done : RESTART_UNLESS_HANDLED);
    regs->sp += sizeof *rest + RED_ZONE;
    regs->pstate = rest->flags;
    return true;
}
