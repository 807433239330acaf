#include "base/fiber.h"

#include <sys/mman.h>
#include <ucontext.h>

#include "base/error.h"
#include "base/scope.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define __sanitizer_start_switch_fiber(saved, stack, size) ((void)(saved))
#define __sanitizer_finish_switch_fiber(saved, stack, size) ((void)(saved))
#define ASAN_UNPOISON_MEMORY_REGION(start, size)
#endif

/* Only the pages that are used take memory. The guard is whole pages of any size. */
enum { GUARD = 64 << 10, STACK = 1 << 20 };

struct side {
    ucontext_t registers;
    const void *stack;
    size_t size;
};

struct fiber {
    struct side inside, outside;
    char *mapping;
    void (*function)(void *context), *context;
    void (*callback)(void *argument), *argument;
    bool has_returned;
    char error[ERROR_MAX], *message; /* the latter differs within an error scope */
};

static _Thread_local struct fiber *running;

/* Not swapcontext, of which AddressSanitizer warns even when it is told of each switch. */
static void switch_sides(struct side *from, struct side *to, bool is_last)
{
    volatile bool is_back = false;
    void *saved = NULL;
    getcontext(&from->registers);
    if (!is_back) {
        is_back = true;
        __sanitizer_start_switch_fiber(is_last ? NULL : &saved, to->stack, to->size);
        setcontext(&to->registers);
    }
    __sanitizer_finish_switch_fiber(saved, &to->stack, &to->size);
    (void)is_last;
}

static void enter(void)
{
    struct fiber *fiber = running;
    __sanitizer_finish_switch_fiber(NULL, &fiber->outside.stack, &fiber->outside.size);
    fiber->function(fiber->context);
    fiber->has_returned = true;
    switch_sides(&fiber->inside, &fiber->outside, true);
}

static void prepare(ucontext_t *registers, void *stack)
{
    getcontext(registers);
    registers->uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK};
    makecontext(registers, enter, 0);
}

int fiber_new(void (*function)(void *context), void *context, struct fiber **ret)
{
    char *mapping = mmap(NULL, GUARD + STACK, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED)
        return fail_errno("make a stack for the call");
    if (mprotect(mapping + GUARD, STACK, PROT_READ | PROT_WRITE) < 0)
        return munmap(mapping, GUARD + STACK), fail_errno("make a stack for the call");
    struct fiber *fiber = *ret = allocate(1, sizeof *fiber);
    fiber->mapping = mapping;
    fiber->function = function;
    fiber->context = context;
    fiber->inside.stack = mapping + GUARD;
    fiber->inside.size = STACK;
    fiber->message = fiber->error;
    prepare(&fiber->inside.registers, mapping + GUARD);
    return 0;
}

static void run_until_it_stops(struct fiber *fiber)
{
    struct fiber *outer = running;
    char *outer_message = error_redirect(fiber->message);
    running = fiber;
    fiber->callback = NULL;
    switch_sides(&fiber->outside, &fiber->inside, false);
    running = outer;
    fiber->message = error_redirect(outer_message);
}

bool fiber_resume(struct fiber *fiber)
{
    while (!fiber->has_returned) {
        run_until_it_stops(fiber);
        if (!fiber->callback)
            break;
        fiber_call_outside(fiber->callback, fiber->argument);
    }
    return fiber->has_returned;
}

const char *fiber_error(const struct fiber *fiber)
{
    return fiber->error;
}

void fiber_free(struct fiber *fiber)
{
    ASAN_UNPOISON_MEMORY_REGION(fiber->mapping + GUARD, STACK);
    munmap(fiber->mapping, GUARD + STACK);
    free(fiber);
}

void *fiber_context(void)
{
    return running ? running->context : NULL;
}

void fiber_yield(void)
{
    switch_sides(&running->inside, &running->outside, false);
}

void fiber_call_outside(void (*function)(void *argument), void *argument)
{
    if (!running) {
        function(argument);
        return;
    }
    running->callback = function;
    running->argument = argument;
    fiber_yield();
}
