/* Runs a table of system calls inside another process. It uses no stack and no other memory.
 *
 *   rbx  the next struct call        r12  calls left        r13  the result last kept
 *
 * It ends by sending itself SIGTRAP. A trap instruction would force that signal, which resets the
 * program's handler when the signal is blocked or ignored. */
#include <asm/unistd.h>

#include "proc/arch/continuation.h"

.macro argument index, register
        mov     8+8*\index(%rbx), \register
        testb   $1<<\index, 56(%rbx)
        cmovnz  %r13, \register
.endm

        .section .rodata
        .globl  stub_code, stub_trap, stub_waited, stub_stepped, stub_code_end
        .hidden stub_code, stub_trap, stub_waited, stub_stepped, stub_code_end
stub_code:
1:      test    %r12, %r12
        jz      3f
        argument 0, %rdi
        argument 1, %rsi
        argument 2, %rdx
        argument 3, %r10
        argument 4, %r8
        argument 5, %r9
        mov     (%rbx), %rax
        syscall
        mov     %rax, 64(%rbx)
        testb   $0x40, 56(%rbx)         /* CALL_KEEP */
        cmovnz  %rax, %r13
        testb   $0x80, 56(%rbx)         /* CALL_MAY_FAIL */
        jnz     2f
        cmp     $-4095, %rax
        jae     3f
2:      add     $72, %rbx
        dec     %r12
        jmp     1b
3:      mov     $__NR_gettid, %eax
        syscall
        mov     %eax, %edi
        mov     $5, %esi
        mov     $__NR_tkill, %eax
        syscall
stub_trap:

/* Saved threads return into what follows, so none of it may move.
 *
 * In checkpoints of format 1, this ends a write that was cut short. Below the red zone lie the count
 * so far, the call's own second and third arguments, and where it returns to. */
        syscall
        test    %rax, %rax
        jns     4f
        xor     %eax, %eax
4:      pop     %rcx
        add     %rcx, %rax
        pop     %rsi
        pop     %rdx
        ret     $128

/* Finishes a call by the struct continuation at the stack pointer. A thread is put in at
 * stub_waited or stub_stepped, as if it had been interrupted there. */
5:      lea     CONTINUATION_READY(%rsp), %rdi
        cmpl    $0, (%rdi)
        js      6f
        mov     $1, %esi
        mov     CONTINUATION_LIMIT(%rsp), %rdx
        xor     %r10d, %r10d
        mov     $__NR_ppoll, %eax
        syscall
stub_waited:
        test    %rax, %rax
        js      7f
        movslq  CONTINUATION_EXPIRED(%rsp), %rax
        jz      7f
        movzwl  CONTINUATION_READY+6(%rsp), %eax        /* revents */
        test    %eax, CONTINUATION_LAST_EVENTS(%rsp)
        jnz     8f
6:      mov     STEP_ARGUMENTS(%rsp), %rdi
        mov     STEP_ARGUMENTS+8(%rsp), %rsi
        mov     STEP_ARGUMENTS+16(%rsp), %rdx
        mov     STEP_ARGUMENTS+24(%rsp), %r10
        mov     STEP_ARGUMENTS+32(%rsp), %r8
        mov     STEP_ARGUMENTS+40(%rsp), %r9
        mov     (%rsp), %rax
        syscall
stub_stepped:
        test    %rax, %rax
        js      7f
        add     %rax, CONTINUATION_DONE(%rsp)
        cmp     %rax, STEP_WHOLE(%rsp)
        jne     8f
        cmpq    $-1, STEP_SIZE(%rsp)
        je      8f
        xor     %ecx, %ecx                              /* the second step becomes the first */
9:      mov     STEP_SIZE(%rsp,%rcx), %rax
        mov     %rax, (%rsp,%rcx)
        add     $8, %ecx
        cmp     $STEP_SIZE, %ecx
        jne     9b
        movq    $-1, STEP_SIZE(%rsp)
        jmp     5b
7:      cmpq    $0, CONTINUATION_DONE(%rsp)             /* an error counts only if nothing is done */
        jne     8f
        mov     %rax, CONTINUATION_DONE(%rsp)
8:      lea     CONTINUATION_DONE(%rsp), %rsp
        pop     %rax
        pop     %rdi
        pop     %rsi
        pop     %rdx
        pop     %r10
        pop     %r8
        pop     %r9
        pop     %rcx
        mov     (%rsp), %r11
        popfq
        lea     8+RED_ZONE(%rsp), %rsp
        jmp     *%rcx
stub_code_end:

        .section .note.GNU-stack, "", @progbits
