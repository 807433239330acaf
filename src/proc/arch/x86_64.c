#include "proc/arch/arch.h"

#include <elf.h>
#include <sys/auxv.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/io.h"

/* The kernel's own codes for an interrupted call. */
enum {
    RESTART_IF_ASKED = -512,
    RESTART_ALWAYS = -513,
    RESTART_UNLESS_HANDLED = -514,
    RESTART_BY_BLOCK = -516
};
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
    regs->rdi = call->arguments[0];
    regs->rsi = call->arguments[1];
    regs->rdx = call->arguments[2];
    regs->r10 = call->arguments[3];
    regs->r8 = call->arguments[4];
    regs->r9 = call->arguments[5];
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

static bool fails_when_stopped(uint64_t call)
{
    return call == SYS_epoll_wait || call == SYS_epoll_pwait || call == SYS_epoll_pwait2 ||
           call == SYS_semop || call == SYS_semtimedop || call == SYS_rt_sigtimedwait ||
           call == SYS_io_getevents ||
           /* On a socket that has a timeout. */
           call == SYS_read || call == SYS_readv || call == SYS_recvfrom || call == SYS_recvmsg ||
           call == SYS_accept || call == SYS_accept4 || call == SYS_write || call == SYS_writev ||
           call == SYS_sendto || call == SYS_sendmsg;
}

/* No program expects these to be interrupted. */
static bool waits_for_keeper(uint64_t call)
{
    return call == SYS_rename || call == SYS_renameat || call == SYS_renameat2 ||
           call == SYS_link || call == SYS_linkat || call == SYS_inotify_add_watch;
}

/* Restarting with the whole timeout would starve timers under frequent checkpoints. */
static void shorten_timeout(registers *regs, struct sleep_memo *memo)
{
    int timeout = (int)regs->r10;
    if ((regs->orig_rax != SYS_epoll_wait && regs->orig_rax != SYS_epoll_pwait) || timeout <= 0)
        return;
    int64_t now = monotonic_ns();
    if (timeout != memo->timeout)
        memo->deadline = now + timeout * 1000000LL;
    int left = memo->deadline > now ? (int)((memo->deadline - now + 999999) / 1000000) : 0;
    /* Never the same value twice, so that a new call is told from the one we restarted. */
    memo->timeout = left == timeout ? left + 1 : left;
    regs->r10 = (uint64_t)memo->timeout;
}

void arch_hide_interruption(registers *regs, struct sleep_memo *memo)
{
    if (fails_when_stopped(regs->orig_rax) && (int64_t)regs->rax == -EINTR) {
        regs->rax = (uint64_t)RESTART_UNLESS_HANDLED;
        shorten_timeout(regs, memo);
    }
    if (waits_for_keeper(regs->orig_rax) && (int64_t)regs->rax == RESTART_IF_ASKED)
        regs->rax = (uint64_t)RESTART_ALWAYS;
    if ((int64_t)regs->orig_rax >= 0 && (int64_t)regs->rax == RESTART_BY_BLOCK &&
        regs->orig_rax != SYS_restart_syscall)
        *memo = (struct sleep_memo){.number = regs->orig_rax, .address = regs->rip};
}

void arch_detach_from_sleep(registers *regs, const struct sleep_memo *memo)
{
    /* Stopped again on its way back into the call, at the two-byte instruction. */
    if (regs->rax == SYS_restart_syscall && regs->rip + 2 == memo->address)
        regs->rax = memo->number;
    if ((int64_t)regs->orig_rax < 0 || (int64_t)regs->rax != RESTART_BY_BLOCK)
        return;
    if (regs->rip == memo->address) {
        regs->orig_rax = memo->number;
        regs->rax = (uint64_t)RESTART_UNLESS_HANDLED;
    } else {
        regs->rax = (uint64_t)-EINTR;
    }
}

bool arch_transfer_is_short(const registers *regs)
{
    bool waits =
        regs->orig_rax == SYS_write || regs->orig_rax == SYS_sendto ||
        (regs->orig_rax == SYS_recvfrom && (regs->r10 & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL);
    return waits && (int64_t)regs->rax > 0 && regs->rax < regs->rdx;
}

bool arch_continue_transfer(pid_t task, registers *regs)
{
    enum { RED_ZONE = 128, CALL_SIZE = 2 };
    remote_address rest = STUB_START + (uint64_t)(stub_rest - stub_code);
    uint64_t frame[] = {0, regs->rsi, regs->rdx, regs->rip};
    bool again = regs->rip == rest + CALL_SIZE;
    remote_address stack = again ? regs->rsp : regs->rsp - RED_ZONE - sizeof frame;
    struct iovec ours = {frame, sizeof frame}, theirs = {(void *)stack, sizeof frame};
    if (again && process_vm_readv(task, &ours, 1, &theirs, 1, 0) != sizeof frame)
        return false;
    frame[0] += regs->rax;
    if (process_vm_writev(task, &ours, 1, &theirs, 1, 0) != sizeof frame)
        return false;
    regs->rsp = stack;
    regs->rsi += regs->rax;
    regs->rdx -= regs->rax;
    regs->rax = regs->orig_rax;
    jump(regs, rest);
    return true;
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
