/* What is the same on each architecture, given its own part. */
#include "base/error.h"
#include "proc/arch/arch.h"

#define PLACE(member, offset) (offsetof(struct continuation, member) == (offset))
_Static_assert(offsetof(struct call_step, arguments) == STEP_ARGUMENTS &&
                   offsetof(struct call_step, whole) == STEP_WHOLE &&
                   sizeof(struct call_step) == STEP_SIZE && PLACE(ready, CONTINUATION_READY) &&
                   PLACE(last_events, CONTINUATION_LAST_EVENTS) &&
                   PLACE(expired, CONTINUATION_EXPIRED) && PLACE(limit, CONTINUATION_LIMIT) &&
                   PLACE(done, CONTINUATION_DONE) && PLACE(arguments, CONTINUATION_ARGUMENTS) &&
                   sizeof(struct continuation) == CONTINUATION_SIZE,
               "the stub and saved stacks have this layout");

void sleep_memo_note(struct sleep_memo *memo, const registers *regs)
{
    struct call call;
    if (!arch_stopped_call(regs, &call) || !arch_is_interruption(call.result))
        return;
    if (call.number != SYS_restart_syscall || arch_place(regs) != arch_place(&memo->regs))
        memo->number = call.number;
    memo->regs = *regs;
}

/* Saved processes can run only on a machine like their own. A program chooses its code by the
 * processor's features once, at its start, and it keeps addresses within the kernel's vdso. So a
 * checkpoint notes both, and a machine that would not do is refused. */
int machine_check(const struct machine *saved)
{
    const struct machine *own = arch_machine();
    TRY(arch_check_processor(saved));
    if (saved->vector_bytes != own->vector_bytes)
        return fail(-ENOTSUP, "its processes ran on a processor with other vector registers");
    if (saved->vdso != own->vdso)
        return fail(-ENOTSUP, "its processes ran on a kernel with another vdso");
    return 0;
}
