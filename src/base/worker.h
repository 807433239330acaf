/* A thread that does one task at a time in the background. The keeper forks while it runs, so a
 * task must not allocate or take any lock. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

#include "base/error.h"

struct worker {
    pid_t owner; /* a child of fork does not have the thread */
    bool busy;
    int done; /* readable when the task has ended */
    sem_t go;
    pthread_t thread;
    int (*task)(void *context); /* NULL tells the thread to end */
    void *context;
    int result;
    char error[ERROR_MAX];
};

/* As pthread_create, for a thread that takes no signal. */
int thread_start(pthread_t *thread, void *(*run)(void *context), void *context);

int worker_start(struct worker *worker, int (*task)(void *context), void *context);
/* Waits for the task, and returns its result with its message. */
int worker_finish(struct worker *worker);
/* Readable when the task can be finished without waiting; -1 if there is none. */
int worker_event(struct worker *worker);
bool worker_has_ended(struct worker *worker);
/* Waits for the task, and ends the thread. */
void worker_stop(struct worker *worker);
