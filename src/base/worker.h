/* A thread that does one task at a time in the background. The keeper forks while it runs, so a
 * task must not allocate or take any lock. */
#pragma once

#include <semaphore.h>
#include <stdbool.h>

#include "base/error.h"

struct worker {
    bool exists, busy;
    int done; /* readable when the task has ended */
    sem_t go;
    int (*task)(void);
    int result;
    char error[ERROR_MAX];
};

int worker_start(struct worker *worker, int (*task)(void));
/* Waits for the task, and returns its result with its message. */
int worker_finish(struct worker *worker);
/* For a child of fork, which does not have the thread. */
void worker_forget(struct worker *worker);

static inline int worker_event(const struct worker *worker)
{
    return worker->busy ? worker->done : -1;
}
