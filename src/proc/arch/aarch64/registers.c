/* The registers with which a held thread enters the stub or makes one system call. Before a process
 * has the stub, a call is made by an svc instruction of the vdso. */
#include <sys/syscall.h>

#include "base/io.h"
#include "proc/arch/arch.h"
#include "proc/arch/vdso.h"

enum { BRANCH_TYPE = 3 << 10 };

static void jump(registers *regs, remote_address to)
{
    arch_go_to(regs, to);
    regs->number = -1;
}

void arch_enter_stub(registers *regs, size_t skip, size_t calls, uint64_t kept)
{
    jump(regs, STUB_START);
    regs->x[19] = STUB_CALLS + skip * sizeof(struct call);
    regs->x[20] = calls;
    regs->x[21] = kept;
}

bool arch_stub_ended(const registers *regs, size_t *left, uint64_t *kept)
{
    *left = regs->x[20];
    *kept = regs->x[21];
    return regs->pc == IN_STUB(stub_trap);
}

int arch_enter_call(registers *regs, remote_address vdso, const struct call *call)
{
    remote_address instruction = vdso_find_call(vdso);
    if (!instruction)
        return fail(-ENOTSUP, "it has no vdso");
    jump(regs, instruction);
    memcpy(regs->x, call->arguments, sizeof call->arguments);
    regs->x[8] = call->number;
    /* Its first argument is an int. The other calls start with an address in the stub. */
    if (call->number == SYS_prctl)
        regs->x[0] |= (uint64_t)OUR_MARK << 32;
    return 0;
}

int64_t arch_call_result(const registers *regs)
{
    return (int64_t)regs->x[0];
}

void arch_leave_stack(registers *regs)
{
    regs->sp = STUB_END;
}

remote_address arch_running_at(const registers *regs)
{
    return regs->number < 0 ? regs->pc : 0;
}

remote_address arch_place(const registers *regs)
{
    return regs->pc;
}

remote_address arch_stack_pointer(const registers *regs)
{
    return regs->sp;
}

/* A function that has a frame starts it with x29 and the return address, which may be signed. */
remote_address arch_unpushed_return(pid_t task, const registers *regs)
{
    uint64_t record[2], address = regs->x[30] % USER_SPACE_END;
    bool is_pushed = regs->x[29] - regs->sp < FRAME_MAX &&
                     read_remote(task, regs->x[29], record, sizeof record) &&
                     record[1] % USER_SPACE_END == address;
    return is_pushed ? 0 : address | 1;
}

void arch_go_to(registers *regs, remote_address address)
{
    regs->pc = address;
    regs->pstate &= ~(uint64_t)BRANCH_TYPE;
}
