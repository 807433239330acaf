/* All that is specific to x86-64. */
#pragma once

#include <sys/user.h>

#include "base/scope.h"
#include "proc/arch/continuation.h"

typedef struct user_regs_struct registers;
/* An address in another process. */
typedef uint64_t remote_address;

#define USER_SPACE_END (((remote_address)1 << 47) - 4096)

/* The stub lives below every usual load address and outside the sanitizers' shadow memory. */
enum {
    STUB_START = 0x100000,
    STUB_CALLS = 0x101000,
    STUB_DATA = 0x130000,
    STUB_END = 0x1f0000,
};

/* The stub knows this layout. Bits 0 to 5 of `flags` replace an argument by the kept result. */
struct call {
    uint64_t number, arguments[6], flags;
    int64_t result;
};
enum { CALL_KEEP = 0x40, CALL_MAY_FAIL = 0x80 };
#define CALL_USE(argument) (1U << (argument))

extern const char stub_code[], stub_trap[], stub_waited[], stub_stepped[], stub_code_end[];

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
void arch_set_arguments(registers *regs, const uint64_t *from);

/* The kernel's own results for an interrupted call. Each says whether the call is made again when a
 * handler runs first; with none, all are. */
enum {
    RESTART_IF_ASKED = -512,
    RESTART_ALWAYS = -513,
    RESTART_UNLESS_HANDLED = -514,
    RESTART_BY_BLOCK = -516, /* by restart_syscall, from the kernel's record of the sleep */
};
bool arch_is_interruption(int64_t result);
/* Whether a thread is stopped at the end of a call; if so, the call with its result. */
bool arch_stopped_call(const registers *regs, struct call *call);

/* The call that a thread was last interrupted in. */
struct sleep_memo {
    registers regs;
    uint64_t number; /* which the kernel no longer shows after one RESTART_BY_BLOCK */
};

void arch_note_call(const registers *regs, struct sleep_memo *memo);
/* Makes a call that our interruption failed start again, and brings `memo` up to date. */
void arch_hide_interruption(registers *regs, struct sleep_memo *memo);
void arch_restart_always(registers *regs);
/* Makes registers fit for a thread that does not have the kernel's record of the sleep. */
void arch_detach_from_sleep(registers *regs, const struct sleep_memo *memo);

/* For a stopped call: whether the stub makes it for a continuation, which is not over. */
bool arch_is_continued(const registers *regs);
remote_address arch_continuation_address(const registers *regs);
/* Changes nothing if the stack cannot be written. */
void arch_enter_continuation(pid_t task, registers *regs, struct continuation *rest);
/* Takes the registers back to the program's own call, with all that is done as its result. */
bool arch_leave_continuation(pid_t task, registers *regs, struct continuation *rest);

int arch_read_vectors(pid_t task, buffer *state);
int arch_write_vectors(pid_t task, const buffer *state);

/* What running programs have learnt of the processor and the kernel, and rely on. */
struct machine {
    uint32_t features[4], vector_bytes, padding;
    uint64_t vdso;
};

const struct machine *arch_machine(void);
/* Fails, by name, if this machine lacks something that `saved` had. */
int arch_check_machine(const struct machine *saved);
