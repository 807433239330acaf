/* State that only arm64 has, and the one moment at which it hides what a thread was doing.
 *
 * arm64 simd|sve|sme   A thread spins with values in such registers. A line with a number gives it
 *                      new ones, and after each line it prints what it has.
 * arm64 either         The same, with those of SME for an even number and of SIMD for an odd one.
 * arm64 signals        Handlers keep ending the calls of two threads, one on a signal stack. After
 *                      each line it prints how many calls have ended, or what was wrong. */
#if defined(__aarch64__)
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Each loads registers from memory, wipes that, spins until `*asked`, and stores them again. */
typedef void holder(char *memory, atomic_int *asked, atomic_int *is_holding);
holder hold_simd, hold_sve, hold_sme;
enum { MEMORY = 16384 };
#define ALL "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define MORE ",16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"
#define SIMD(move) ".irp n," ALL MORE "\n" move " q\\n, [x0, #16*\\n]\n.endr\n"
#define SVE(move)                                                                                  \
    ".irp n," ALL MORE "\n" move " z\\n, [x0, #\\n, mul vl]\n.endr\n"                              \
    "add x3, x0, #8192\n.irp n," ALL "\n" move " p\\n, [x3, #\\n, mul vl]\n.endr\n"
#define ZA(move) "add x3, x0, #12288; mov w12, #3;" move " za[w12, 0], [x3]\n"
#define HOLDER(name, load, store)                                                                  \
    name ":\nstp d8, d9, [sp, #-64]!; stp d10, d11, [sp, #16]; stp d12, d13, [sp, #32]\n"          \
         "stp d14, d15, [sp, #48]\n" load "mov x3, #16376\n"                                       \
         "1: str xzr, [x0, x3]; subs x3, x3, #8; b.pl 1b; stlr w3, [x2]\n"                         \
         "2: ldar w3, [x1]; cbz w3, 2b\n" store                                                    \
         "ldp d14, d15, [sp, #48]; ldp d12, d13, [sp, #32]; ldp d10, d11, [sp, #16]\n"             \
         "ldp d8, d9, [sp], #64; ret\n"
__asm__(".text\n.arch armv9-a+sme\n" HOLDER("hold_simd", SIMD("ldr"),
                                            SIMD("str")) HOLDER("hold_sve", SVE("ldr"), SVE("str"))
            HOLDER("hold_sme", "smstart\n" SVE("ldr") ZA("ldr"), SVE("str") ZA("str") "smstop\n"));

static atomic_int asked, is_holding;
static char memory[MEMORY];
static __thread int own;

static void hold_either(char *into, atomic_int *request, atomic_int *flag)
{
    (own % 2 ? hold_simd : hold_sme)(into, request, flag);
}

static void change(int number)
{
    for (size_t i = 0; i < sizeof memory; i++)
        memory[i] = (char)(i % 251 + (size_t)number);
    own = number;
    __asm__ volatile("msr fpcr, %0" ::"r"((uint64_t)(number & 3) << 22)); /* how it rounds */
    /* Return addresses are signed with the instruction keys, so those stay as exec chose them. */
    prctl(PR_PAC_RESET_KEYS, PR_PAC_APDAKEY | PR_PAC_APGAKEY, 0, 0, 0);
    prctl(PR_PAC_SET_ENABLED_KEYS, PR_PAC_APDBKEY, number & 1 ? 0 : PR_PAC_APDBKEY, 0, 0);
}

static void describe(void)
{
    uint64_t hash = 0, rounding, modes = 0, signatures[2] = {0}, returns[2] = {0};
    for (size_t i = 0; i < sizeof memory; i++)
        hash = hash * 1000003 + (unsigned char)memory[i];
    __asm__ volatile("mrs %0, fpcr" : "=r"(rounding));
    if (getauxval(AT_HWCAP2) & 1UL << 23) /* SME */
        __asm__ volatile("mrs %0, svcr" : "=r"(modes));
    printf("modes=%lx ", modes);
    if (getauxval(AT_HWCAP) & HWCAP_PACA)
        __asm__ volatile("pacda %0, %4; pacga %1, %4, %4; pacia %2, %4; pacib %3, %4"
                         : "+r"(signatures[0]), "+r"(signatures[1]), "+r"(returns[0]),
                           "+r"(returns[1])
                         : "r"(&own));
    printf("vectors=%lx tls=%d rounding=%lx keys=%lx:%lx enabled=%d returns=%lx:%lx\n", hash, own,
           rounding, signatures[0], signatures[1], prctl(PR_PAC_GET_ENABLED_KEYS, 0, 0, 0, 0),
           returns[0], returns[1]);
}

static void *hold_for_ever(void *hold)
{
    for (change(1);;) {
        ((holder *)hold)(memory, &asked, &is_holding);
        if (asked > 0)
            change(asked);
        else
            describe();
        asked = 0;
    }
    return NULL;
}

static void await_holding(void)
{
    while (!is_holding)
        usleep(1000);
}

static void serve_registers(holder *hold)
{
    pthread_t thread;
    pthread_create(&thread, NULL, hold_for_ever, (void *)hold);
    for (char line[16]; fgets(line, sizeof line, stdin); fflush(stdout))
        for (int request = (int)strtol(line, NULL, 10); request >= -1;
             request = request > 0 ? -1 : -2) {
            await_holding();
            is_holding = 0;
            asked = request ? request : -1;
            await_holding();
        }
}

static __thread volatile long handled;
static atomic_long ended;

/* It leaves in x0 what is no descriptor. */
static void note_signal(int signal)
{
    handled += signal == SIGUSR1;
    __asm__ volatile("mov x0, #777" ::: "x0");
}

static void *wait_for_ever(void *signal_stack)
{
    struct epoll_event event;
    int epoll = epoll_create1(0);
    if (signal_stack)
        sigaltstack(&(stack_t){signal_stack, 0, 1 << 16}, NULL);
    for (;; ended++) {
        long before = handled;
        if (epoll_wait(epoll, &event, 1, -1) == -1 && errno == EINTR && handled > before)
            continue;
        printf("not as due: %s, after %ld handlers\n", strerror(errno), handled - before);
        exit(1);
    }
    return NULL;
}

static void *signal_for_ever(void *threads)
{
    for (unsigned turn = 0;; usleep(200))
        pthread_kill(((pthread_t *)threads)[turn++ % 2], SIGUSR1);
    return NULL;
}

static void serve_signals(void)
{
    static pthread_t threads[3];
    static char signal_stack[1 << 16];
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note_signal, .sa_flags = SA_ONSTACK},
              NULL);
    pthread_create(&threads[0], NULL, wait_for_ever, NULL);
    pthread_create(&threads[1], NULL, wait_for_ever, signal_stack);
    pthread_create(&threads[2], NULL, signal_for_ever, threads);
    for (char line[16]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        for (long before = ended; ended < before + 4;)
            usleep(1000);
        printf("ended=%ld\n", ended);
    }
}

int main(int count, char **arguments)
{
    const char *kind = arguments[count - 1];
    if (strcmp(kind, "signals") == 0)
        serve_signals();
    else if (strcmp(kind, "either") == 0)
        serve_registers(hold_either);
    else
        serve_registers(strcmp(kind, "sve") == 0   ? hold_sve
                        : strcmp(kind, "sme") == 0 ? hold_sme
                                                   : hold_simd);
    return 0;
}
#endif
