/* Runs a table of system calls inside another process. It uses no stack and no other memory.
 *
 *   rbx  the next struct call        r12  calls left        r13  the result last kept
 *
 * It ends by sending itself SIGTRAP. A trap instruction would force that signal, which resets the
 * program's handler when the signal is blocked or ignored. */
#include <asm/unistd.h>

.macro argument index, register
        mov     8+8*\index(%rbx), \register
        testb   $1<<\index, 56(%rbx)
        cmovnz  %r13, \register
.endm

        .section .rodata
        .globl  stub_code, stub_trap, stub_rest, stub_code_end
        .hidden stub_code, stub_trap, stub_rest, stub_code_end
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

/* The rest of a transfer that was cut short. Below the red zone lie the count so far, the call's own
 * second and third arguments, and where it returns to. */
stub_rest:
        syscall
        test    %rax, %rax
        jns     4f
        xor     %eax, %eax
4:      pop     %rcx
        add     %rcx, %rax
        pop     %rsi
        pop     %rdx
        ret     $128
stub_code_end:

        .section .note.GNU-stack, "", @progbits
