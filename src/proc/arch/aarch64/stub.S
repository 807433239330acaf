/* Runs a table of system calls inside another process. It uses no stack and no other memory.
 *
 *   x19  the next struct call        x20  calls left        x21  the result last kept
 *
 * It ends by sending itself SIGTRAP. A trap instruction would force that signal, which resets the
 * program's handler when the signal is blocked or ignored. */
#include <asm/unistd.h>

#include "proc/arch/continuation.h"

.macro argument index, register
        tst     x22, #1<<\index
        csel    \register, x21, \register, ne
.endm

.macro call name
        mov     x8, #\name
        svc     #0
.endm

/* See stop.c. */
.macro mark_x0
        movk    x0, #OUR_MARK & 0xffff, lsl #32
        movk    x0, #OUR_MARK >> 16, lsl #48
.endm

        .section .rodata
        .balign 4
        .globl  stub_code, stub_trap, stub_waited, stub_stepped, stub_code_end
        .hidden stub_code, stub_trap, stub_waited, stub_stepped, stub_code_end
stub_code:
1:      cbz     x20, 3f
        ldp     x8, x0, [x19]
        ldp     x1, x2, [x19, #16]
        ldp     x3, x4, [x19, #32]
        ldp     x5, x22, [x19, #48]
        argument 0, x0
        argument 1, x1
        argument 2, x2
        argument 3, x3
        argument 4, x4
        argument 5, x5
        svc     #0
        str     x0, [x19, #64]
        tst     x22, #0x40              /* CALL_KEEP */
        csel    x21, x0, x21, ne
        tbnz    x22, #7, 2f             /* CALL_MAY_FAIL */
        cmn     x0, #4095
        b.hs    3f
2:      add     x19, x19, #72
        sub     x20, x20, #1
        b       1b
3:      call    __NR_gettid
        mark_x0
        mov     x1, #5
        call    __NR_tkill
stub_trap:

/* Saved threads return into what follows, so none of it may move.
 *
 * Finishes a call by the struct continuation at the stack pointer. A thread is put in at
 * stub_waited or stub_stepped, as if it had been interrupted there. This changes only x0 to x5, x8
 * and the flags, which the continuation has. */
5:      ldr     w0, [sp, #CONTINUATION_READY]
        tbnz    w0, #31, 6f
        add     x0, sp, #CONTINUATION_READY
        mov     x1, #1
        ldr     x2, [sp, #CONTINUATION_LIMIT]
        mov     x3, #0
        call    __NR_ppoll
stub_waited:
        tbnz    x0, #63, 7f
        mov     x1, x0
        ldrsw   x0, [sp, #CONTINUATION_EXPIRED]
        cbz     x1, 7f
        ldrh    w0, [sp, #CONTINUATION_READY+6]         /* revents */
        ldr     w1, [sp, #CONTINUATION_LAST_EVENTS]
        tst     w0, w1
        b.ne    8f
6:      ldp     x0, x1, [sp, #STEP_ARGUMENTS]
        ldp     x2, x3, [sp, #STEP_ARGUMENTS+16]
        ldp     x4, x5, [sp, #STEP_ARGUMENTS+32]
        ldr     x8, [sp]
        svc     #0
stub_stepped:
        tbnz    x0, #63, 7f
        ldr     x1, [sp, #CONTINUATION_DONE]
        add     x1, x1, x0
        str     x1, [sp, #CONTINUATION_DONE]
        ldp     x1, x2, [sp, #STEP_WHOLE]               /* and the second step's number */
        cmp     x0, x1
        b.ne    8f
        cmn     x2, #1
        b.eq    8f
        .irp    at, 0, 16, 32, 48                       /* the second step becomes the first */
        ldp     x0, x1, [sp, #STEP_SIZE+\at]
        stp     x0, x1, [sp, #\at]
        .endr
        mov     x0, #-1
        str     x0, [sp, #STEP_SIZE]
        b       5b
7:      ldr     x1, [sp, #CONTINUATION_DONE]            /* an error counts only if nothing is done */
        cbnz    x1, 8f
        str     x0, [sp, #CONTINUATION_DONE]

/* A jump back would take a register, and a call may change none. So this returns as a signal handler
 * does, with a frame where the kernel would put one: a goroutine's own stack has no room for it.
 * No handler may use that place meanwhile. The steps are done, so their memory serves for answers. */
8:      mov     x0, #-1
        str     x0, [sp]
        mov     x0, #2                                  /* SIG_SETMASK */
        mov     x1, sp
        add     x2, sp, #8
        mov     x3, #8
        call    __NR_rt_sigprocmask
        mov     x0, #0
        add     x1, sp, #16
        call    __NR_sigaltstack
        ldp     x1, x2, [sp, #16]                       /* its start, flags and size */
        ldr     x3, [sp, #32]
        add     x0, x1, x3
        mov     x4, sp
        tst     w2, #3                                  /* SS_ONSTACK or SS_DISABLE */
        csel    x0, x0, x4, eq
        mov     x4, #SIGNAL_FRAME_SIZE
        sub     x0, x0, x4
        and     x0, x0, #~15
        ldr     x4, [sp, #8]
        stp     x1, x2, [x0, #SIGNAL_FRAME_STACK]
        stp     x3, x4, [x0, #SIGNAL_FRAME_STACK+16]    /* the mask follows */

        add     x1, x0, #SIGNAL_FRAME_REGISTERS
        ldr     x2, [sp, #CONTINUATION_DONE]
        ldr     x3, [sp, #CONTINUATION_ARGUMENTS+8]
        stp     x2, x3, [x1]
        .irp    at, 16, 32
        ldp     x2, x3, [sp, #CONTINUATION_ARGUMENTS+\at]
        stp     x2, x3, [x1, #\at]
        .endr
        ldp     x3, x4, [sp, #CONTINUATION_ARGUMENTS+48] /* its address and flags */
        ldr     x8, [sp, #CONTINUATION_ARGUMENTS+64]
        add     x2, sp, #CONTINUATION_SIZE+RED_ZONE
        .irp    n, 6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30
        str     x\n, [x1, #8*\n]
        .endr
        stp     x2, x3, [x1, #8*31]
        str     x4, [x1, #8*33]

        add     x1, x0, #SIGNAL_FRAME_RECORDS
        mov     w2, #0x8001                             /* FPSIMD_MAGIC */
        movk    w2, #0x4650, lsl #16
        mov     w3, #528
        stp     w2, w3, [x1]
        mrs     x2, fpsr
        mrs     x3, fpcr
        stp     w2, w3, [x1, #8]
        .irp    n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
        str     q\n, [x1, #16+16*\n]
        .endr
        str     xzr, [x1, #528]                         /* no more records */
        mov     sp, x0
        mark_x0
        call    __NR_rt_sigreturn
stub_code_end:

        .section .note.GNU-stack, "", @progbits
