/* The registers with which a held thread enters the stub or makes one system call, and the
 * vector registers. Before a process has the stub, a call is made by a syscall instruction that
 * it has already. */
#include "proc/arch/arch.h"

#include <elf.h>
#include <sys/auxv.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "base/io.h"

enum { TRAP_FLAG = 0x100, USER_CODE_64 = 0x33 };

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
    return regs->rip == STUB_START + (uint64_t)(stub_trap - stub_code);
}

/* Every process has the same vdso, so ours tells where the instruction is. */
static remote_address find_call(const registers *regs, remote_address vdso)
{
    const char *own = (const char *)getauxval(AT_SYSINFO_EHDR);
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)own;
    const volatile char *code = own;
    for (size_t at = 0; own && vdso && at + 1 < header->e_shoff; at++)
        if (code[at] == 0x0f && code[at + 1] == 0x05)
            return vdso + at;
    return (int64_t)regs->orig_rax >= 0 ? regs->rip - 2 : 0;
}

int arch_enter_call(registers *regs, remote_address vdso, const struct call *call)
{
    remote_address instruction = find_call(regs, vdso);
    if (!instruction)
        return fail(-EAGAIN, "it has no vdso, and is in no system call");
    jump(regs, instruction);
    regs->rax = call->number;
    arch_set_arguments(regs, call->arguments);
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

void arch_go_to(registers *regs, remote_address address)
{
    regs->rip = address;
}

int arch_read_vectors(pid_t task, buffer *state)
{
    size_t size = arch_machine()->vector_bytes;
    vec_reserve(state, size);
    struct iovec into = {state->at, size};
    if (ptrace(PTRACE_GETREGSET, task, NT_X86_XSTATE, &into) < 0)
        return fail_errno("read vector registers");
    state->count = into.iov_len;
    return 0;
}

int arch_write_vectors(pid_t task, const buffer *state)
{
    struct iovec from = {state->at, state->count};
    if (ptrace(PTRACE_SETREGSET, task, NT_X86_XSTATE, &from) < 0)
        return fail_errno("write vector registers");
    return 0;
}
