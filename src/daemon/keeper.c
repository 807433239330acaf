#include "daemon/keeper.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "base/io.h"
#include "base/progress.h"
#include "base/text.h"
#include "daemon/requests.h"

enum { LISTENER, SIGNALS, JAIL, MERGE, FIXED_EVENTS };
/* How often an idle keeper checks that its store is still there. */
#define IDLE_NS 10000000000LL

#define FORESEE_NS 200000000LL
#define DEFAULT_SIZE_LIMIT ((uint64_t)64 << 30)

typedef VEC(struct pollfd) event_list;

void keeper_disconnect(struct keeper *keeper)
{
    close_fd(&keeper->listener);
    vec_each(client, &keeper->clients)
        close_fd(&client->socket);
    keeper->clients.count = 0;
}

_Noreturn void keeper_end(struct keeper *keeper, int client)
{
    int result = sandbox_remove(&keeper->sandbox);
    /* No request that follows the reply may seem to be on its way. */
    vec_each(each, &keeper->clients)
        shutdown(each->socket, SHUT_RD);
    if (client >= 0)
        message_reply(client, result, NULL);
    keeper_disconnect(keeper);
    sandbox_delete(&keeper->sandbox, -1);
    _exit(0);
}

static int publish(struct keeper *keeper)
{
    const struct sandbox *sandbox = &keeper->sandbox;
    TRY(write_file(sandbox->dir, SANDBOX_WORKSPACE, sandbox->family.workspace));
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

static int creator;

static void send_progress(const struct progress *progress)
{
    auto_message struct message message = {.body = json_pack("{s[sII]}", "progress", progress->what,
                                                             (json_int_t)progress->done,
                                                             (json_int_t)progress->total)};
    message_send(creator, &message);
}

static int create(struct sandbox *sandbox, const struct message *request)
{
    const char *name = NULL;
    json_int_t limit = 0;
    int wants_progress = false;
    auto_vec string_list paths = {0};
    TRY(message_unpack(request, "{s?s s?I s?b}", "name", &name, "store_limit", &limit, "progress",
                       &wants_progress));
    unpack_strings(&request->bytes, &paths);
    if (request->fd_count != 1 || paths.count != 5 || *paths.at[0] != '/')
        return fail(-EBADMSG, "malformed request: it needs the paths of a workspace");
    sandbox->size_limit = limit > 0 ? (uint64_t)limit : DEFAULT_SIZE_LIMIT;
    TRY(sandbox_claim_name(sandbox, name, strrchr(paths.at[0], '/') + 1));
    progress_hook = wants_progress ? send_progress : NULL;
    int result = sandbox_create(
        sandbox,
        &(struct origin){
            request->fds[0], paths.at[0], paths.at[1], paths.at[2], {paths.at[3], paths.at[4]}});
    progress_hook = NULL;
    return result;
}

_Noreturn void keeper_create(int sandboxes, int client, struct message *request)
{
    static struct keeper keeper;
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &child, NULL);
    prctl(PR_SET_NAME, "deltabox-keeper");
    setsid();
    keeper = (struct keeper){.sandbox = {.siblings = sandboxes, .dir = -1},
                             .listener = -1,
                             .signals = signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK)};
    creator = client;
    int result = create(&keeper.sandbox, request);
    keeper_announce(&keeper, result < 0 ? fail_context(result, "cannot create a sandbox") : 0,
                    client);
    close(client);
    message_free(request);
    keeper_serve(&keeper);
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
    if (events[SIGNALS].revents && read(keeper->signals, &info, sizeof info) > 0)
        tasks_reap();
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

static int64_t earlier(int64_t a, int64_t b)
{
    return !a || (b && b < a) ? b : a;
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
        int64_t deadline = jobs_update(&sandbox->jobs, &sandbox->live->jail);
        vec_each(client, &keeper->clients)
            request_finish_wait(keeper, client);
        pages_warm();
        deadline = earlier(deadline, foresee(keeper));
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
