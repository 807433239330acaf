/* Calls for an event loop: the blocking call runs on a fiber, and yields where it would wait. */
#include <deltabox.h>

#include "base/fiber.h"
#include "base/io.h"
#include "base/wait.h"

/* x86-64 and AArch64 pass integers and pointers in one sequence and doubles in another, and a
 * function ignores those past its own. So this type can call any function of deltabox.h. */
typedef int any_function(size_t, size_t, size_t, size_t, size_t, size_t, size_t, size_t, size_t,
                         size_t, double, double);

struct deltabox_task {
    struct waiter waiter; /* first, since the fiber's context is both */
    struct fiber *fiber;
    pid_t owner;
    bool has_started;
    int (*function)(void *context);
    void *context;
    int result;
    struct deltabox_call call;
};

static void run(void *context)
{
    deltabox_task *task = context;
    task->result = task->function(task->context);
}

int deltabox_task_new(int (*function)(void *context), void *context, deltabox_task **ret)
{
    deltabox_task *task = allocate(1, sizeof *task);
    *task = (deltabox_task){.owner = getpid(), .function = function, .context = context};
    int result = fiber_new(run, task, &task->fiber);
    if (result < 0)
        return free(task), result;
    *ret = task;
    return 0;
}

static int make_call(void *context)
{
    const struct deltabox_call *call = context;
    const size_t *word = call->words;
    return ((any_function *)call->function)(word[0], word[1], word[2], word[3], word[4], word[5],
                                            word[6], word[7], word[8], word[9], call->doubles[0],
                                            call->doubles[1]);
}

int deltabox_task_new_call(const struct deltabox_call *call, deltabox_task **task)
{
    TRY(deltabox_task_new(make_call, NULL, task));
    (*task)->call = *call;
    (*task)->context = &(*task)->call;
    return 0;
}

static int64_t time_left(const struct waiter *waiter)
{
    int64_t left = waiter->deadline - monotonic_ns();
    return !waiter->deadline ? -1 : left > 0 ? left : 0;
}

bool deltabox_task_step(deltabox_task *task, struct deltabox_wait *wait, int *result)
{
    task->has_started = true;
    task->waiter.resumed_at = monotonic_ns();
    if (fiber_resume(task->fiber)) {
        *result =
            task->result < 0 ? fail(task->result, "%s", fiber_error(task->fiber)) : task->result;
        return true;
    }
    int64_t left = time_left(&task->waiter);
    *wait = (struct deltabox_wait){task->waiter.fds, task->waiter.count,
                                   left < 0 ? -1 : (double)left / 1e9};
    return false;
}

void deltabox_task_cancel(deltabox_task *task)
{
    task->waiter.is_cancelled = true;
}

/* What it holds is on its stack, and only it can release that. */
static void finish(deltabox_task *task)
{
    deltabox_task_cancel(task);
    while (!fiber_resume(task->fiber))
        wait_poll((struct pollfd *)task->waiter.fds, task->waiter.count, time_left(&task->waiter));
}

void deltabox_task_free(deltabox_task *task)
{
    if (!task)
        return;
    /* In a forked child, it would take the reply that its parent waits for. */
    if (task->has_started && task->owner == getpid())
        finish(task);
    fiber_free(task->fiber);
    free(task);
}
