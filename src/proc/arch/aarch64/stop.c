/* Finds out what a stopped thread was doing, which arm64 does not tell.
 *
 * Before it stops a thread, the kernel forgets that it was in a call. If the call is to be made
 * again, the thread is back at its svc instruction with its first argument. Otherwise it is after
 * that, and the result has replaced the argument. The kernel's copy of the argument, orig_x0, is in
 * no regset, and stays as the last svc left it. So a thread counts as in a call
 *
 *   at an svc      if x0 is that copy. One that was only about to make the call is none the worse.
 *   after an svc   unless the last svc was another. That can be one of ours, which mark the copy,
 *                  or rt_sigreturn, which leaves a frame with these very registers.
 *
 * A frame may be an old one, so it is not looked for if the thread was last seen asleep in this
 * call. Which kind of interruption the call had is told by its number. */
#include <elf.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "proc/arch/aarch64/regset.h"

enum { KERNELS_PART = offsetof(registers, number), MODE_32_BIT = 0x10 };

void arch_before_stop(pid_t task, struct stop *stop)
{
    static buffer text;
    uint64_t words[9] = {0};
    if (read_file(AT_FDCWD, SHORT_TEXT("/proc/%d/syscall", task), &text) == 0) {
        char *at = text.at;
        for (size_t i = 0; i < COUNT(words); i++)
            words[i] = strtoull(at, &at, 0);
    }
    if (words[8])
        stop->seen = (typeof(stop->seen)){words[1], words[7], words[8]};
}

int arch_read_registers(pid_t task, registers *regs)
{
    ssize_t size = regset_read(task, NT_PRSTATUS, regs, KERNELS_PART);
    if (size != KERNELS_PART)
        *regs = (registers){.pstate = MODE_32_BIT};
    regs->number = -1;
    regs->first = 0;
    return size < 0 ? -1 : 0;
}

int arch_write_registers(pid_t task, const registers *regs)
{
    registers given = *regs;
    if (regs->pstate & MODE_32_BIT)
        return errno = ENOEXEC, -1;
    if (regs->number >= 0 && arch_is_interruption((int64_t)regs->x[0])) {
        given.pc -= CALL_SIZE;
        given.x[0] = regs->first;
        if ((int64_t)regs->x[0] == RESTART_BY_BLOCK)
            given.x[8] = SYS_restart_syscall;
    }
    return regset_write(task, NT_PRSTATUS, &given, KERNELS_PART);
}

static void set_call(pid_t task, int number)
{
    regset_write(task, NT_ARM_SYSTEM_CALL, &number, sizeof number);
}

void arch_forget_call(pid_t task)
{
    set_call(task, -1);
}

void arch_interrupt_call(pid_t task, const registers *regs)
{
    regset_write(task, NT_PRSTATUS, regs, KERNELS_PART);
    set_call(task, (int)regs->number);
}

/* ptrace reads 8 bytes, also of code that is not readable, and these never cross a page. */
static bool is_svc(pid_t task, remote_address address)
{
    uint64_t pair = (uint64_t)ptrace(PTRACE_PEEKTEXT, task, address & ~7UL, 0);
    return memcmp((char *)&pair + (address & 4), CALL_INSTRUCTION, CALL_SIZE) == 0;
}

/* ptrace gives the arguments at a stop by seccomp, and goes by the stop's siginfo. Giving the
 * thread a call's number would serve too, but on newer kernels that overwrites the copy. */
static int read_first_argument(pid_t task, uint64_t *first)
{
    siginfo_t as_seccomp = {.si_signo = SIGTRAP, .si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8};
    struct __ptrace_syscall_info info = {0};
    if (ptrace(PTRACE_SETSIGINFO, task, 0, &as_seccomp) < 0 ||
        ptrace(PTRACE_GET_SYSCALL_INFO, task, sizeof info, &info) < 0)
        return -1;
    *first = info.seccomp.args[0];
    return info.op == PTRACE_SYSCALL_INFO_SECCOMP ? 0 : (errno = ENOTSUP, -1);
}

static bool is_among(int64_t number, const short *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (numbers[i] == number)
            return true;
    return false;
}

/* A call that signal(7) has no rule for never fails for a handler. Nor does a futex with priority
 * inheritance. */
static int64_t interruption_of(const registers *regs)
{
    // clang-format off
    static const short unless_handled[] = {
        SYS_ppoll, SYS_pselect6, SYS_rt_sigsuspend, SYS_nanosleep, SYS_clock_nanosleep, SYS_msgrcv,
        SYS_msgsnd, SYS_io_pgetevents, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigtimedwait,
        SYS_semop, SYS_semtimedop, SYS_io_getevents};
    static const short if_asked[] = {
        SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_preadv2, SYS_write, SYS_writev,
        SYS_pwrite64, SYS_pwritev, SYS_pwritev2, SYS_sendfile, SYS_splice, SYS_tee, SYS_vmsplice,
        SYS_accept, SYS_accept4, SYS_connect, SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_sendto,
        SYS_sendmsg, SYS_sendmmsg, SYS_ioctl, SYS_fcntl, SYS_flock, SYS_openat, SYS_openat2,
        SYS_wait4, SYS_waitid, SYS_mq_timedsend, SYS_mq_timedreceive, SYS_getrandom,
        449 /* futex_waitv */, 455 /* futex_wait */};
    // clang-format on
    int command = (int)regs->x[1] & FUTEX_CMD_MASK;
    if (regs->number == SYS_restart_syscall)
        return RESTART_BY_BLOCK;
    if (regs->number == SYS_futex && (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET))
        return regs->x[3] ? RESTART_UNLESS_HANDLED : RESTART_IF_ASKED;
    if (is_among(regs->number, unless_handled, COUNT(unless_handled)))
        return RESTART_UNLESS_HANDLED;
    return is_among(regs->number, if_asked, COUNT(if_asked)) ? RESTART_IF_ASKED : RESTART_ALWAYS;
}

static bool may_restart_by_block(const registers *regs)
{
    return regs->number == SYS_nanosleep || regs->number == SYS_clock_nanosleep ||
           (regs->number == SYS_futex && regs->x[3]);
}

/* Whether a signal frame at the top of this stack has these registers. */
static bool is_in_frame(pid_t task, const registers *regs, int64_t result, remote_address top)
{
    enum { FRAME_RECORD = 16 };
    registers framed, wanted = *regs;
    wanted.x[0] = (uint64_t)result;
    remote_address frame = ((top - FRAME_RECORD) & ~15UL) - SIGNAL_FRAME_SIZE;
    return read_remote(task, frame + SIGNAL_FRAME_REGISTERS, &framed, KERNELS_PART) &&
           memcmp(&framed, &wanted, offsetof(registers, pstate)) == 0;
}

static bool is_ours(uint64_t first)
{
    return first >> 32 == OUR_MARK || (first >= STUB_START && first < STUB_END);
}

static bool is_back_from_call(pid_t task, const registers *regs, uint64_t first, struct stop *stop)
{
    int64_t result = (int64_t)regs->x[0];
    if (is_ours(first) || arch_is_interruption(result))
        return false;
    if ((result <= 0 && result != -EINTR) ||
        (stop->seen.first == first && stop->seen.sp == regs->sp && stop->seen.pc == regs->pc))
        return true;
    if (is_in_frame(task, regs, result, regs->sp))
        return false;
    stop->doubted = result;
    return true;
}

static int find_call(pid_t task, registers *regs, struct stop *stop)
{
    uint64_t first;
    bool is_before = is_svc(task, regs->pc);
    if ((int)regs->x[8] < 0 || !(is_before || is_svc(task, regs->pc - CALL_SIZE)))
        return 0;
    if (read_first_argument(task, &first) < 0)
        return -1;
    if (is_before ? first != regs->x[0] : !is_back_from_call(task, regs, first, stop))
        return 0;
    regs->number = (int)regs->x[8];
    regs->first = first;
    if (is_before) {
        regs->pc += CALL_SIZE;
        regs->x[0] = (uint64_t)interruption_of(regs);
        stop->unprobed_at = may_restart_by_block(regs) ? regs->pc : 0;
    }
    return 0;
}

int arch_hold(pid_t task, registers *regs, struct stop *stop)
{
    stop->doubted = 0;
    stop->unprobed_at = 0;
    stop->wide.size = 0;
    if (arch_read_registers(task, regs) < 0)
        return -1;
    if (regs->pstate & MODE_32_BIT)
        return 0;
    if (find_call(task, regs, stop) < 0)
        return -1;
    return regs->number < 0 ? wide_vectors_read(task, &stop->wide) : 0;
}

void arch_release(pid_t task, const struct stop *stop)
{
    if (stop->wide.size)
        regset_write(task, stop->wide.type, stop->wide.bytes, stop->wide.size);
}

bool arch_is_in_doubt(const struct stop *stop)
{
    return stop->doubted;
}

void arch_settle_doubt(pid_t task, registers *regs, struct stop *stop, const stack_t *signal_stack)
{
    remote_address top = (uintptr_t)signal_stack->ss_sp + signal_stack->ss_size;
    if (signal_stack->ss_size && is_in_frame(task, regs, stop->doubted, top)) {
        regs->x[0] = (uint64_t)stop->doubted;
        regs->number = -1;
        regs->first = 0;
    }
    stop->doubted = 0;
}

bool arch_must_probe(const registers *regs, struct stop *stop)
{
    bool must = stop->unprobed_at == regs->pc && may_restart_by_block(regs);
    stop->unprobed_at = 0;
    return must;
}

void arch_note_probe(registers *regs, const registers *entering)
{
    if (entering->x[8] == SYS_restart_syscall)
        regs->x[0] = (uint64_t)RESTART_BY_BLOCK;
}
