#include "daemon/keeper.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "base/io.h"
#include "daemon/requests.h"

enum { LISTENER, SIGNALS, JAIL, MERGE, DUMP, SYNC, GATEWAY, FIXED_EVENTS };
/* How often an idle keeper checks that its store is still there. */
#define IDLE_NS 10000000000LL

#define FORESEE_NS 200000000LL

typedef VEC(struct pollfd) event_list;

void keeper_disconnect(struct keeper *keeper)
{
    close_fd(&keeper->listener);
    vec_each(client, &keeper->clients)
        close_fd(&client->socket);
    keeper->clients.count = 0;
}

/* No request that follows the last reply may seem to be on its way. */
static void say_last(struct keeper *keeper, int client, int result)
{
    gateway_close(&keeper->sandbox.gateway);
    close_fd(&keeper->listener);
    vec_each(each, &keeper->clients)
        shutdown(each->socket, SHUT_RD);
    if (client >= 0)
        message_reply(client, result, NULL);
    keeper_disconnect(keeper);
}

_Noreturn void keeper_end(struct keeper *keeper, int client)
{
    int writing = home_begin_writing(host.store);
    say_last(keeper, client, sandbox_remove(&keeper->sandbox));
    sandbox_delete(&keeper->sandbox, writing);
    _exit(0);
}

int keeper_stop(struct keeper *keeper, int client)
{
    TRY(sandbox_stop(&keeper->sandbox));
    home_begin_writing(host.store); /* until it has exited */
    unlinkat(keeper->sandbox.dir, SANDBOX_SOCKET, 0);
    say_last(keeper, client, 0);
    _exit(0);
}

/* A directory without the workspace's path is that of a sandbox that never came to be. */
static int publish(struct keeper *keeper)
{
    const struct sandbox *sandbox = &keeper->sandbox;
    TRY(write_file(sandbox->dir, SANDBOX_WORKSPACE, sandbox->volumes.workspace));
    return keeper->listener = socket_listen(sandbox->dir, SANDBOX_SOCKET);
}

void keeper_announce(struct keeper *keeper, int result, int starter)
{
    if (result >= 0)
        result = publish(keeper);
    auto_message struct message reply = {.body = json_pack("{ss}", "name", keeper->sandbox.name)};
    if (result >= 0 && message_reply(starter, 0, &reply) == 0)
        return;
    auto_free char *why = copy_string(error_text());
    sandbox_remove(&keeper->sandbox);
    sandbox_delete(&keeper->sandbox, starter);
    message_reply(starter, fail(result < 0 ? result : -EIO, "%s", why), NULL);
    _exit(0);
}

static void watch(event_list *events, int fd)
{
    vec_push(events, (struct pollfd){.fd = fd, .events = POLLIN});
}

static bool wants_draining(const struct job *job, int stream)
{
    return job->facts.mode == JOB_DETACHED && !job->drained[stream];
}

static void list_events(const struct keeper *keeper, event_list *events)
{
    events->count = 0;
    watch(events, keeper->listener);
    watch(events, keeper->signals);
    watch(events, keeper->sandbox.live->jail.control);
    watch(events, keeper->sandbox.merge.layer ? keeper->sandbox.merge.done : -1);
    int saving[2];
    saver_events(&keeper->sandbox, saving);
    watch(events, saving[0]);
    watch(events, saving[1]);
    watch(events, keeper->sandbox.gateway.events);
    vec_each(listener, &keeper->sandbox.live->jail.listeners)
        watch(events, *listener);
    vec_each(job, &keeper->sandbox.jobs.all) {
        for (int stream = 1; stream < 3; stream++)
            watch(events, wants_draining(job, stream) ? job->pipes[stream] : -1);
        vec_reserve(events, 2);
        relay_list_events(&job->relay, events->at + events->count);
        events->count += 2;
    }
    vec_each(client, &keeper->clients)
        watch(events, client->socket);
}

static void serve_calls(struct sandbox *sandbox, const struct pollfd *events)
{
    struct jail *jail = &sandbox->live->jail;
    for (size_t i = jail->listeners.count; i-- > 0;) {
        /* A freeze takes back the reports that wait, and receiving then would block. */
        struct pollfd again = events[i];
        if (!again.revents || poll(&again, 1, 0) <= 0)
            continue;
        if (again.revents & POLLIN) {
            sandbox_serve_call(sandbox, again.fd);
        } else {
            close_fd(&jail->listeners.at[i]);
            vec_remove(&jail->listeners, i);
        }
    }
}

static void handle_events(struct keeper *keeper, const struct pollfd *events)
{
    struct sandbox *sandbox = &keeper->sandbox;
    const struct pollfd *next = events + FIXED_EVENTS + sandbox->live->jail.listeners.count;
    if (events[GATEWAY].revents)
        gateway_serve(&sandbox->gateway);
    if (events[MERGE].revents) {
        merge_finish(&sandbox->merge);
        sandbox_tidy(sandbox);
    }
    vec_each(job, &sandbox->jobs.all) {
        for (int stream = 1; stream < 3; stream++)
            if ((next++)->revents)
                job_drain(job, stream);
        if (next[0].revents || next[1].revents)
            relay_pump(&job->relay);
        next += 2;
    }
    if (events[JAIL].revents && jail_receive(&sandbox->live->jail) < 0)
        sandbox_lose_processes(sandbox);
    struct signalfd_siginfo info;
    if (events[SIGNALS].revents && read(keeper->signals, &info, sizeof info) > 0) {
        tasks_reap();
        if (info.ssi_signo == SIGTERM) {
            keeper_stop(keeper, -1);
            fprintf(stderr, "%s: cannot stop: %s\n", sandbox->name, error_text());
            return;
        }
    }
    /* From here on init may be called, which can take the report that the poll saw. */
    serve_calls(sandbox, events + FIXED_EVENTS);
    for (size_t i = 0; i < keeper->clients.count; i++) {
        if (!next[i].revents)
            continue;
        /* A pid in an exit report must not be taken for that of a job that starts later. */
        jobs_update(&sandbox->jobs, &sandbox->live->jail);
        request_serve(keeper, &keeper->clients.at[i]);
    }
    for (size_t i = keeper->clients.count; i-- > 0;)
        if (keeper->clients.at[i].socket < 0)
            vec_remove(&keeper->clients, i);
    int socket = events[LISTENER].revents ? socket_accept(keeper->listener) : -1;
    if (socket >= 0)
        vec_push(&keeper->clients, (struct client){.socket = socket});
}

static bool store_is_gone(const struct sandbox *sandbox)
{
    struct stat status;
    return fstat(sandbox->dir, &status) == 0 && status.st_nlink == 0;
}

/* Returns when it is next due, or 0. */
static int64_t foresee(struct keeper *keeper)
{
    bool waiting = false;
    vec_each(client, &keeper->clients)
        waiting |= client->attached && client->awaited;
    if (!waiting)
        return keeper->foresee_at = 0;
    if (keeper->foresee_at > monotonic_ns())
        return keeper->foresee_at;
    if (keeper->foresee_at)
        sandbox_foresee(&keeper->sandbox);
    return keeper->foresee_at = monotonic_ns() + FORESEE_NS;
}

_Noreturn void keeper_serve(struct keeper *keeper)
{
    static event_list events;
    struct sandbox *sandbox = &keeper->sandbox;
    for (;;) {
        int64_t deadline = disk_limit_step(sandbox);
        deadline = earlier_deadline(deadline, jobs_update(&sandbox->jobs, &sandbox->live->jail));
        vec_each(client, &keeper->clients)
            request_finish_wait(keeper, client);
        deadline = earlier_deadline(deadline, saver_step(sandbox));
        deadline = earlier_deadline(deadline, foresee(keeper));
        list_events(keeper, &events);
        int64_t wait = deadline ? deadline - monotonic_ns() : IDLE_NS;
        wait = wait < 0 ? 0 : wait;
        int ready = ppoll(events.at, events.count,
                          &(struct timespec){wait / 1000000000, wait % 1000000000}, NULL);
        if (ready > 0)
            handle_events(keeper, events.at);
        else if (ready == 0 && store_is_gone(sandbox))
            keeper_end(keeper, -1);
    }
}
