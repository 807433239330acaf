/* A function on a stack of its own, which can stop in the middle and go on later in the same
 * thread. It has an error message of its own. It must hold no mutex when it stops, since another
 * fiber of the thread may want that. */
#pragma once

#include <stdbool.h>

struct fiber;

/* It starts at the first resume. `context` is also what fiber_context gives. */
int fiber_new(void (*function)(void *context), void *context, struct fiber **fiber);
/* Runs it until it yields or returns, and says whether it has returned. */
bool fiber_resume(struct fiber *fiber);
const char *fiber_error(const struct fiber *fiber);
void fiber_free(struct fiber *fiber);

/* That of the fiber that runs, or NULL on the thread's own stack. */
void *fiber_context(void);
void fiber_yield(void);
/* Calls a function of the library's user, on the stack of whoever resumed the fiber. An interpreter
 * such as Python's tells the depth of its recursion by the stack pointer. */
void fiber_call_outside(void (*function)(void *argument), void *argument);
