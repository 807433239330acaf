/* The registers with which a held thread enters the stub or makes one system call, and the
 * vector registers. Before a process has the stub, a call is made by a syscall instruction that
 * it has already. */
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "base/io.h"
#include "proc/arch/arch.h"
#include "proc/arch/vdso.h"

enum { TRAP_FLAG = 0x100, USER_CODE_64 = 0x33 };

int arch_read_registers(pid_t task, registers *regs)
{
    return (int)ptrace(PTRACE_GETREGS, task, 0, regs);
}

int arch_write_registers(pid_t task, const registers *regs)
{
    return (int)ptrace(PTRACE_SETREGS, task, 0, regs);
}

void arch_before_stop(pid_t task, struct stop *stop)
{
    (void)task, (void)stop;
}

int arch_hold(pid_t task, registers *regs, struct stop *stop)
{
    (void)stop;
    return arch_read_registers(task, regs);
}

void arch_release(pid_t task, const struct stop *stop)
{
    (void)task, (void)stop;
}

static void jump(registers *regs, remote_address to)
{
    regs->rip = to;
    regs->cs = USER_CODE_64;
    regs->orig_rax = (uint64_t)-1; /* no call to restart */
    regs->eflags &= ~(uint64_t)TRAP_FLAG;
}

void arch_enter_stub(registers *regs, size_t skip, size_t calls, uint64_t kept)
{
    jump(regs, STUB_START);
    regs->rbx = STUB_CALLS + skip * sizeof(struct call);
    regs->r12 = calls;
    regs->r13 = kept;
}

bool arch_stub_ended(const registers *regs, size_t *left, uint64_t *kept)
{
    *left = regs->r12;
    *kept = regs->r13;
    return regs->rip == IN_STUB(stub_trap);
}

int arch_enter_call(registers *regs, remote_address vdso, const struct call *call)
{
    remote_address instruction = vdso_find_call(vdso);
    if (!instruction && (int64_t)regs->orig_rax >= 0)
        instruction = regs->rip - CALL_SIZE;
    if (!instruction)
        return fail(-EAGAIN, "it has no vdso, and is in no system call");
    jump(regs, instruction);
    regs->rax = call->number;
    set_arguments(regs, call->arguments);
    return 0;
}

int64_t arch_call_result(const registers *regs)
{
    return (int64_t)regs->rax;
}

void arch_leave_stack(registers *regs)
{
    regs->rsp = STUB_END;
}

remote_address arch_running_at(const registers *regs)
{
    return (int64_t)regs->orig_rax < 0 ? regs->rip : 0;
}

remote_address arch_place(const registers *regs)
{
    return regs->rip;
}

remote_address arch_stack_pointer(const registers *regs)
{
    return regs->rsp;
}

/* A call pushes it. */
remote_address arch_unpushed_return(pid_t task, const registers *regs)
{
    (void)task, (void)regs;
    return 0;
}

void arch_go_to(registers *regs, remote_address address)
{
    regs->rip = address;
}

int arch_read_vectors(pid_t task, const struct stop *stop, buffer *state)
{
    (void)stop;
    size_t size = arch_machine()->vector_bytes;
    vec_reserve(state, size);
    struct iovec into = {state->at, size};
    if (ptrace(PTRACE_GETREGSET, task, NT_X86_XSTATE, &into) < 0)
        return fail_errno("read vector registers");
    state->count = into.iov_len;
    return 0;
}

int arch_write_vectors(pid_t task, struct stop *stop, const buffer *state)
{
    (void)stop;
    struct iovec from = {state->at, state->count};
    if (ptrace(PTRACE_SETREGSET, task, NT_X86_XSTATE, &from) < 0)
        return fail_errno("write vector registers");
    return 0;
}
