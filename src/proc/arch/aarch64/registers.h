/* The types of arch.h on arm64. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>

/* For a thread in a call, `pc` is after the svc instruction and x0 is the result, which may be one
 * of the kernel's own for an interruption. The kernel has neither so; see stop.c. */
typedef struct {
    uint64_t x[31], sp, pc, pstate;
    int64_t number; /* of its call, or -1 */
    uint64_t first; /* argument, which the result has replaced */
} registers;

enum { REGISTERS_SIZE = 288, CALL_SIZE = 4, CODE_ALIGNMENT = 4 };
enum { ARCH_FORGETS_CALLS = 1, ARCH_CACHES_CODE = 1 };
enum { PROT_GUARDED = PROT_BTI };
#define CALL_INSTRUCTION "\x01\x00\x00\xd4"

/* Any system call discards the SVE registers, ours too. This is room for those of 512 bits, which
 * is the most that Linux gives unasked. */
struct wide_vectors {
    uint32_t type, size; /* of their regset; 0 if the thread has none in use */
    char bytes[2240];
};

struct stop {
    struct {
        uint64_t first, sp, pc;
    } seen;               /* the call that it was last seen asleep in, or zeros */
    int64_t doubted;      /* its call's result, if it may be back from a handler instead; or 0 */
    uint64_t unprobed_at; /* where it sleeps in a call that the kernel may have a record of; or 0 */
    struct wide_vectors wide;
};
