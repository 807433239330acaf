/* All that takes a processor's registers. Each architecture has a folder that defines it. */
#pragma once

#include <errno.h>
#include <signal.h>

#include "base/arch.h"
#include "base/scope.h"
#include "proc/arch/continuation.h"
#if defined(__x86_64__)
#include "proc/arch/x86_64/registers.h"
#else
#include "proc/arch/aarch64/registers.h"
#endif

/* An address in another process. */
typedef uint64_t remote_address;

#define STUB_CALLS (STUB_START + 0x1000)
#define STUB_DATA (STUB_START + 0x30000)
#define STUB_END (STUB_START + 0xf0000)

/* The stub knows this layout. Bits 0 to 5 of `flags` replace an argument by the kept result. */
struct call {
    uint64_t number, arguments[6], flags;
    int64_t result;
};
enum { CALL_KEEP = 0x40, CALL_MAY_FAIL = 0x80 };
#define CALL_USE(argument) (1U << (argument))

extern const char stub_code[], stub_trap[], stub_waited[], stub_stepped[], stub_code_end[];
#define IN_STUB(label) (STUB_START + (uint64_t)((label)-stub_code))

/* These five fail as system calls do. The first comes before a thread is asked to stop. The second
 * reads it as it has stopped, and notes in `stop` what the third puts back after our calls. */
void arch_before_stop(pid_t task, struct stop *stop);
int arch_hold(pid_t task, registers *regs, struct stop *stop);
void arch_release(pid_t task, const struct stop *stop);
/* For a thread that runs our calls. */
int arch_read_registers(pid_t task, registers *regs);
int arch_write_registers(pid_t task, const registers *regs);

/* Only for ARCH_FORGETS_CALLS, where no registers can put a thread in a call, or tell all about the
 * one that it is in; see aarch64/stop.c. Elsewhere they do not exist, so a function that only calls
 * them must be inline for a build without optimization to link. The first two are for a thread at a
 * system call stop: its call is skipped or has no sequel, or it ends with the interruption that
 * `regs` have. */
void arch_forget_call(pid_t task);
void arch_interrupt_call(pid_t task, const registers *regs);
/* Whether only the kernel's own restart can show that its call is RESTART_BY_BLOCK. It asks once.
 */
bool arch_must_probe(const registers *regs, struct stop *stop);
void arch_note_probe(registers *regs, const registers *entering);
/* Whether it may be back from a handler on its signal stack, and not from its call. */
bool arch_is_in_doubt(const struct stop *stop);
void arch_settle_doubt(pid_t task, registers *regs, struct stop *stop, const stack_t *signal_stack);

void arch_enter_stub(registers *regs, size_t skip, size_t calls, uint64_t kept);
/* Whether the stub has ended; if so, how many calls it did not finish. */
bool arch_stub_ended(const registers *regs, size_t *left, uint64_t *kept);
/* Aims at one system call, by an instruction in the vdso at `vdso`, or else by the one that the
 * thread stopped at. */
int arch_enter_call(registers *regs, remote_address vdso, const struct call *call);
int64_t arch_call_result(const registers *regs);
void arch_leave_stack(registers *regs);

/* 0 if it is in a call, where no rseq section can be. */
remote_address arch_running_at(const registers *regs);
remote_address arch_place(const registers *regs);
remote_address arch_stack_pointer(const registers *regs);
void arch_go_to(registers *regs, remote_address address);
enum { FRAME_MAX = 256 }; /* of a function of libc that makes a call */
/* Where the present function returns to, if calling it may have written nothing; else 0. */
remote_address arch_unpushed_return(pid_t task, const registers *regs);

/* The kernel's own results for an interrupted call. Each says whether the call is made again when a
 * handler runs first; with none, all are. */
enum {
    RESTART_IF_ASKED = -512,
    RESTART_ALWAYS = -513,
    RESTART_UNLESS_HANDLED = -514,
    RESTART_BY_BLOCK = -516, /* by restart_syscall, from the kernel's record of the sleep */
};

static inline bool arch_is_interruption(int64_t result)
{
    return result == RESTART_IF_ASKED || result == RESTART_ALWAYS ||
           result == RESTART_UNLESS_HANDLED || result == RESTART_BY_BLOCK;
}

/* Whether a thread is stopped at the end of a call; if so, the call with its result. */
bool arch_stopped_call(const registers *regs, struct call *call);

/* The call that a thread was last interrupted in. */
struct sleep_memo {
    registers regs;
    uint64_t number; /* which the kernel no longer shows after one RESTART_BY_BLOCK */
};

void sleep_memo_note(struct sleep_memo *memo, const registers *regs);

/* Only a handler may make a call fail with EINTR. close has done its work all the same. */
static inline bool call_failed_by_stop(const struct call *call)
{
    return call->result == -EINTR && call->number != SYS_close &&
           call->number != SYS_restart_syscall;
}

/* Makes a call that our interruption failed start again. */
void arch_hide_interruption(registers *regs, const struct sleep_memo *memo);
void arch_restart_always(registers *regs);
/* Makes registers fit for a thread that does not have the kernel's record of the sleep. */
void arch_detach_from_sleep(registers *regs, const struct sleep_memo *memo);

/* For a stopped call: whether the stub makes it for a continuation, which is not over. */
bool arch_is_continued(const registers *regs);

static inline remote_address continuation_address(const registers *regs)
{
    return arch_stack_pointer(regs) - RED_ZONE - sizeof(struct continuation);
}

/* Changes nothing if the stack cannot be written. */
void arch_enter_continuation(pid_t task, registers *regs, struct continuation *rest);
/* Takes the registers back to the program's own call, with all that is done as its result. */
bool arch_leave_continuation(pid_t task, registers *regs, struct continuation *rest);

/* All registers but the general ones. */
int arch_read_vectors(pid_t task, const struct stop *stop, buffer *state);
int arch_write_vectors(pid_t task, struct stop *stop, const buffer *state);

/* What running programs have learnt of the processor and the kernel, and rely on. */
struct machine {
    uint32_t features[4], vector_bytes, zeroing;
    uint64_t vdso;
};

const struct machine *arch_machine(void);
/* Fails, by name, if this machine lacks something that `saved` had. */
int machine_check(const struct machine *saved);
/* An architecture's part of that. */
int arch_check_processor(const struct machine *saved);
#define machine_lacks(feature)                                                                     \
    fail(-ENOTSUP, "its processes ran on a processor with %s, which this one lacks", feature)
