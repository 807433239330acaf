#include "base/worker.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "base/io.h"

static void *work(void *context)
{
    struct worker *worker = context;
    setpriority(PRIO_PROCESS, (id_t)gettid(), 10);
    while (eventfd_write(worker->done, 1) == 0 && TEMP_FAILURE_RETRY(sem_wait(&worker->go)) == 0 &&
           worker->task) {
        worker->result = worker->task(worker->context);
        format_into(worker->error, sizeof worker->error, "%s", error_text());
    }
    return NULL;
}

static void await(const struct worker *worker)
{
    eventfd_t count;
    TEMP_FAILURE_RETRY(eventfd_read(worker->done, &count));
}

int thread_start(pthread_t *thread, void *(*run)(void *context), void *context)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

static int create(struct worker *worker)
{
    if ((worker->done = eventfd(0, EFD_CLOEXEC)) < 0 || sem_init(&worker->go, false, 0) < 0)
        return fail_errno("start a thread");
    errno = thread_start(&worker->thread, work, worker);
    worker->owner = errno ? 0 : getpid();
    if (!worker->owner)
        return close_fd(&worker->done), fail_errno("start a thread");
    await(worker);
    return 0;
}

int worker_event(struct worker *worker)
{
    if (worker->owner && worker->owner != getpid()) {
        close_fd(&worker->done);
        worker->owner = worker->busy = false;
    }
    return worker->busy ? worker->done : -1;
}

int worker_start(struct worker *worker, int (*task)(void *context), void *context)
{
    if (worker_event(worker) < 0 && !worker->owner)
        TRY(create(worker));
    worker->task = task;
    worker->context = context;
    worker->busy = true;
    return sem_post(&worker->go);
}

int worker_finish(struct worker *worker)
{
    if (worker_event(worker) < 0)
        return 0;
    await(worker);
    worker->busy = false;
    return worker->result < 0 ? fail(worker->result, "%s", worker->error) : worker->result;
}

bool worker_has_ended(struct worker *worker)
{
    return worker_event(worker) < 0 ||
           poll(&(struct pollfd){.fd = worker->done, .events = POLLIN}, 1, 0) > 0;
}

void worker_stop(struct worker *worker)
{
    worker_finish(worker);
    if (!worker->owner)
        return;
    worker->task = NULL;
    sem_post(&worker->go);
    pthread_join(worker->thread, NULL);
    close_fd(&worker->done);
    worker->owner = 0;
}
