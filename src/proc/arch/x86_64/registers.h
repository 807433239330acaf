/* The types of arch.h on x86-64. */
#pragma once

#include <stdint.h>
#include <sys/user.h>

typedef struct user_regs_struct registers;

enum { REGISTERS_SIZE = 216, CALL_SIZE = 2, CODE_ALIGNMENT = 1 };
enum { ARCH_FORGETS_CALLS = 0, ARCH_CACHES_CODE = 0 };
enum { PROT_GUARDED = 0 };
#define CALL_INSTRUCTION "\x0f\x05"

/* The registers tell all. */
struct stop {
};

static inline void set_arguments(registers *regs, const uint64_t *from)
{
    regs->rdi = from[0];
    regs->rsi = from[1];
    regs->rdx = from[2];
    regs->r10 = from[3];
    regs->r8 = from[4];
    regs->r9 = from[5];
}
