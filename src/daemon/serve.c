#include "daemon/serve.h"

#include <sys/signalfd.h>

#include "base/io.h"
#include "daemon/requests.h"
#include "engine/live/calls.h"
#include "engine/live/live.h"
#include "engine/live/prewarm.h"

/* How often an idle keeper checks that its store is still there. */
#define IDLE_NS 10000000000LL
/* How long a command runs before each look at whether an instance should be made ready. */
#define PREWARM_NS 200000000LL

static struct sandbox *sandbox_of(void *keeper)
{
    return &((struct keeper *)keeper)->sandbox;
}

static void on_gateway(void *keeper, uint64_t key)
{
    (void)key;
    gateway_serve(&sandbox_of(keeper)->confinement.gateway);
}

static void on_merged(void *keeper, uint64_t key)
{
    (void)key;
    merge_finish(&sandbox_of(keeper)->deferred.merge);
}

/* The saver's next step takes the result. */
static void on_saved(void *keeper, uint64_t key)
{
    (void)keeper, (void)key;
}

/* The key is the job's id, and in its last bit the stream. */
static void on_unwanted_output(void *keeper, uint64_t key)
{
    struct job *job = jobs_find(&sandbox_of(keeper)->jobs, key >> 1);
    if (job)
        job_drain(job, 1 + (int)(key & 1));
}

static void on_terminal(void *keeper, uint64_t id)
{
    struct job *job = jobs_find(&sandbox_of(keeper)->jobs, id);
    if (job)
        relay_pump(&job->relay);
}

static void on_init(void *keeper, uint64_t key)
{
    (void)key;
    if (jail_receive(&sandbox_of(keeper)->live->jail) < 0)
        sandbox_lose_processes(sandbox_of(keeper));
}

static void on_owner_ended(void *keeper, uint64_t key)
{
    (void)key;
    keeper_end(keeper, -1);
}

static void on_signal(void *keeper, uint64_t signals)
{
    struct signalfd_siginfo info;
    if (read((int)signals, &info, sizeof info) <= 0)
        return;
    tasks_reap();
    pool_prune(&((struct keeper *)keeper)->forks);
    if (info.ssi_signo == SIGTERM && keeper_stop(keeper, -1) < 0)
        fprintf(stderr, "%s: cannot stop: %s\n", sandbox_of(keeper)->location.name, error_text());
}

static void on_call(void *keeper, uint64_t listener)
{
    fd_list *listeners = &sandbox_of(keeper)->live->jail.listeners;
    size_t i = 0;
    while (i < listeners->count && listeners->at[i] != (int)listener)
        i++;
    /* A freeze takes back the reports that wait, and receiving then would block. */
    struct pollfd again = {.fd = (int)listener, .events = POLLIN};
    if (i == listeners->count || poll(&again, 1, 0) <= 0)
        return;
    if (again.revents & POLLIN) {
        sandbox_serve_call(sandbox_of(keeper), again.fd);
    } else {
        close_fd(&listeners->at[i]);
        vec_remove(listeners, i);
    }
}

static void on_request(void *context, uint64_t socket)
{
    struct keeper *keeper = context;
    size_t i = 0;
    while (i < keeper->clients.count && keeper->clients.at[i].socket != (int)socket)
        i++;
    if (i == keeper->clients.count)
        return;
    /* A pid in an exit report must not be taken for that of a job that starts later. */
    jobs_update(&keeper->sandbox.jobs, &keeper->sandbox.live->jail);
    if (!request_serve(keeper, &keeper->clients.at[i])) {
        close_fd(&keeper->clients.at[i].socket);
        vec_remove(&keeper->clients, i);
    }
}

static void on_child_report(void *context, uint64_t child)
{
    struct keeper *keeper = context;
    vec_each(client, &keeper->clients)
        if (client->waiting && client->waiting->child == (int)child)
            request_resume(keeper, client);
}

/* All that wait, since each round may be long and a client that is left out misses its turn. */
static void on_connection(void *context, uint64_t listener)
{
    struct keeper *keeper = context;
    struct pollfd waiting = {.fd = (int)listener, .events = POLLIN};
    int socket;
    do
        if ((socket = socket_accept(waiting.fd)) >= 0)
            vec_push(&keeper->clients, (struct client){.socket = socket});
    while (socket >= 0 && poll(&waiting, 1, 0) > 0);
}

static void watch_job(struct loop *loop, const struct job *job)
{
    struct pollfd terminal[2];
    bool is_unread = job->facts.mode == JOB_DETACHED || (job->facts.mode == JOB_REPL && !job->lock);
    for (int stream = 1; is_unread && stream < 3; stream++)
        if (!job->drained[stream])
            loop_read(loop, job->pipes[stream], on_unwanted_output,
                      job->facts.id << 1 | (stream == 2));
    relay_list_events(&job->relay, terminal);
    for (size_t i = 0; i < COUNT(terminal); i++)
        loop_add(loop, terminal[i], on_terminal, job->facts.id);
}

/* A child's report comes first: a request could start another child with the same descriptor. */
static void watch_clients(struct keeper *keeper)
{
    struct loop *loop = &keeper->loop;
    vec_each(client, &keeper->clients)
        if (client->waiting)
            loop_read(loop, client->waiting->child, on_child_report,
                      (uint64_t)client->waiting->child);
    vec_each(client, &keeper->clients)
        loop_add(loop,
                 (struct pollfd){.fd = client->socket, .events = client->waiting ? 0 : POLLIN},
                 on_request, (uint64_t)client->socket);
}

static void watch_all(struct keeper *keeper)
{
    const struct sandbox *sandbox = &keeper->sandbox;
    const struct merge *merge = &sandbox->deferred.merge;
    struct loop *loop = &keeper->loop;
    int saving[2];
    saver_events(sandbox, saving);
    loop_read(loop, keeper->lease.owner, on_owner_ended, 0);
    loop_read(loop, saving[0], on_saved, 0);
    loop_read(loop, saving[1], on_saved, 0);
    loop_read(loop, sandbox->confinement.gateway.events, on_gateway, 0);
    loop_read(loop, merge->layer ? merge->done : -1, on_merged, 0);
    vec_each(job, &sandbox->jobs.all)
        watch_job(loop, job);
    /* Those after this one may call init, which can take the report that the poll saw. */
    loop_read(loop, sandbox->live->jail.control, on_init, 0);
    loop_read(loop, keeper->signals, on_signal, (uint64_t)keeper->signals);
    vec_each(listener, &sandbox->live->jail.listeners)
        loop_read(loop, *listener, on_call, (uint64_t)*listener);
    watch_clients(keeper);
    loop_read(loop, keeper->listener, on_connection, (uint64_t)keeper->listener);
}

static int64_t prewarm_step(struct keeper *keeper)
{
    bool waiting = false;
    vec_each(client, &keeper->clients)
        waiting |= client->attached && client->awaited;
    if (!waiting)
        return keeper->prewarm_at = 0;
    if (keeper->prewarm_at > monotonic_ns())
        return keeper->prewarm_at;
    if (keeper->prewarm_at)
        prewarm_start(&keeper->sandbox);
    return keeper->prewarm_at = monotonic_ns() + PREWARM_NS;
}

/* The saver would have to finish the drain at once, so it waits until that is done. */
static int64_t save_step(struct sandbox *sandbox)
{
    struct drain *drain = &sandbox->deferred.drain;
    if (drain->holders.count)
        return drain_step(drain, &sandbox->history);
    int64_t due = saver_step(sandbox);
    sandbox_settle(sandbox, SETTLE_FILES);
    return due;
}

/* One that has gone on may have given the other steps something to do. */
static int64_t waiting_step(struct keeper *keeper)
{
    bool has_resumed = false;
    vec_each(client, &keeper->clients)
        if (client->waiting && client->waiting->child < 0)
            has_resumed |= request_resume(keeper, client);
    return has_resumed ? monotonic_ns() : 0;
}

/* Each step returns when it is next due, or 0 for never. */
static int64_t do_what_is_due(struct keeper *keeper)
{
    struct sandbox *sandbox = &keeper->sandbox;
    struct confinement *confinement = &sandbox->confinement;
    int64_t due = disk_limit_step(&(struct disk_limit){&confinement->disk, confinement->policy,
                                                       &confinement->refusals, sandbox->live,
                                                       &sandbox->jobs, sandbox->location.dir});
    due = earlier_deadline(due, jobs_update(&sandbox->jobs, &sandbox->live->jail));
    vec_each(client, &keeper->clients)
        request_finish_wait(keeper, client);
    due = earlier_deadline(due, save_step(sandbox));
    due = earlier_deadline(due, waiting_step(keeper));
    return earlier_deadline(due, prewarm_step(keeper));
}

static bool store_is_gone(const struct location *location)
{
    struct stat status;
    return fstat(location->dir, &status) == 0 && status.st_nlink == 0;
}

_Noreturn void keeper_serve(struct keeper *keeper)
{
    for (;;) {
        if (lease_is_over(&keeper->lease))
            keeper_end(keeper, -1);
        int64_t due = earlier_deadline(do_what_is_due(keeper), lease_due(&keeper->lease));
        watch_all(keeper);
        if (!loop_run(&keeper->loop, due ? due - monotonic_ns() : IDLE_NS, keeper) &&
            store_is_gone(&keeper->sandbox.location))
            keeper_end(keeper, -1);
    }
}
