#include "serve/taps.h"

#include <sys/epoll.h>

#include "base/io.h"
#include "base/wait.h"
#include "base/worker.h"
#include "client/run.h"
#include "net/base64.h"
#include "serve/connect.h"
#include "serve/stream.h"

enum { ATTACH_TRIES = 20, ATTACH_PAUSE_NS = 1000000 };

struct tap {
    struct guest *guest;
    deltabox_run *run;
    struct run_facts facts;
    int departures;    /* an epoll instance, readable once a listener has left */
    fd_list listeners; /* others add to it, and only the tap's thread takes away */
};

static void tap_free(struct tap *tap)
{
    deltabox_run_free(tap->run);
    close_fd(&tap->departures);
    fd_list_close(&tap->listeners);
    guest_release(&tap->guest);
    free(tap);
}

static void broadcast(struct tap *tap, const buffer *bytes)
{
    auto_vec fd_list listeners = {0};
    {
        auto_locked(&tap->guest->taps_lock);
        vec_each(listener, &tap->listeners)
            vec_push(&listeners, *listener);
    }
    vec_each(listener, &listeners)
        stream_write(*listener, bytes->at, bytes->count);
}

static int on_output(void *context, int stream, const void *data, size_t size)
{
    struct tap *tap = context;
    auto_vec buffer text = {0};
    auto_vec buffer envelope = {0};
    const char *head = SHORT_TEXT("{\"event\":{\"data\":{\"%s\":\"", tap->facts.has_terminal ? "pty"
                                                                     : stream == 1 ? "stdout"
                                                                                   : "stderr");
    buffer_add(&text, head, strlen(head));
    base64_encode(data, size, &text);
    buffer_add(&text, "\"}}}", 4);
    envelope_add_text(&envelope, text.at, text.count);
    broadcast(tap, &envelope);
    return 0;
}

/* With the lock held. Nobody joins it after this. */
static void withdraw(struct tap *tap)
{
    size_t i = 0;
    while (tap->guest->taps.at[i] != tap)
        i++;
    vec_remove(&tap->guest->taps, i);
    deltabox_run_free(tap->run);
    tap->run = NULL;
}

/* Returns whether the wait for the command is to go on. */
static bool goes_on(struct tap *tap, int result)
{
    struct epoll_event event;
    auto_locked(&tap->guest->taps_lock);
    bool has_left = result == -ESHUTDOWN && epoll_wait(tap->departures, &event, 1, 0) == 1;
    for (size_t i = tap->listeners.count; has_left && i-- > 0;)
        if (tap->listeners.at[i] == event.data.fd) {
            epoll_ctl(tap->departures, EPOLL_CTL_DEL, event.data.fd, NULL);
            close_fd(&tap->listeners.at[i]);
            vec_remove(&tap->listeners, i);
        }
    if (has_left && tap->listeners.count)
        return true;
    withdraw(tap);
    return false;
}

static json_t *end_event(const struct deltabox_result *result)
{
    const char *status = SHORT_TEXT("exit status %d%s", result->exit_code,
                                    result->out_of_memory ? ", out of memory" : "");
    return json_pack("{s{s{si sb ss ss*}}}", "event", "end", "exitCode", result->exit_code,
                     "exited", true, "status", status, "error", result->exit_code ? status : NULL);
}

static void say_last(struct tap *tap, int outcome, const struct deltabox_result *result)
{
    auto_vec buffer bytes = {0};
    if (outcome == -ECONNRESET)
        outcome = fail(-EHOSTDOWN, "the sandbox has stopped");
    else if (outcome == 0 && result->timed_out)
        outcome = fail(-ETIMEDOUT, "the command was killed at its time limit");
    if (outcome == 0)
        envelope_add(&bytes, end_event(result));
    envelope_add_end(&bytes, outcome);
    vec_each(listener, &tap->listeners)
        stream_close(listener, stream_write(*listener, bytes.at, bytes.count) == 0);
}

static void *pump(void *context)
{
    struct tap *tap = context;
    scoped(deltabox_result_free) struct deltabox_result result = {0};
    int outcome;
    wait_end_on((struct pollfd){.fd = tap->departures, .events = POLLIN});
    do
        outcome = deltabox_run_finish(tap->run, &result);
    while (goes_on(tap, outcome));
    say_last(tap, outcome, &result);
    tap_free(tap);
    return NULL;
}

/* With the lock held. */
static int add_listener(struct tap *tap, struct rpc *rpc)
{
    auto_vec buffer start = {0};
    auto_fd int stream = stream_open(rpc, CONNECT_STREAM_TYPE);
    TRY(stream);
    envelope_add(&rpc->reply.filler, json_pack("{s{s{}}}", "event", "keepalive"));
    envelope_add(&start, json_pack("{s{s{si}}}", "event", "start", "pid", tap->facts.pid));
    TRY(stream_write(stream, start.at, start.count));
    if (epoll_ctl(tap->departures, EPOLL_CTL_ADD, stream,
                  &(struct epoll_event){.data.fd = stream}) < 0)
        return fail_errno("watch a client");
    vec_push(&tap->listeners, take_fd(&stream));
    return 0;
}

/* With the lock held. It takes over the tap, whose run has begun with `result`. */
static int launch(struct tap *tap, struct rpc *rpc, int result)
{
    pthread_t thread;
    tap->guest = guest_hold(rpc->guest);
    tap->departures = result < 0 ? -1 : epoll_create1(EPOLL_CLOEXEC);
    if (result >= 0)
        result = add_listener(tap, rpc);
    if (result >= 0 && thread_start(&thread, pump, tap) != 0)
        result = fail(-EUSERS, "cannot start a thread");
    if (result < 0)
        return tap_free(tap), result;
    vec_push(&rpc->guest->taps, tap);
    return -pthread_detach(thread);
}

int tap_start(struct rpc *rpc, const struct deltabox_command *command, bool has_input,
              uint64_t *job)
{
    struct tap *tap = allocate(1, sizeof *tap);
    struct deltabox_io io = {.output = on_output, .context = tap};
    int result =
        run_start_outlasting(rpc->guest->sandbox, command, has_input, &io, &tap->facts, &tap->run);
    *job = tap->facts.job;
    auto_locked(&rpc->guest->taps_lock);
    return launch(tap, rpc, result);
}

/* The keeper may not have heard yet that an earlier tap has let go. */
int tap_join(struct rpc *rpc, int pid)
{
    struct guest *guest = rpc->guest;
    auto_locked(&guest->taps_lock);
    vec_each(tap, &guest->taps)
        if ((*tap)->facts.pid == pid)
            return add_listener(*tap, rpc);
    struct tap *tap = allocate(1, sizeof *tap);
    struct deltabox_io io = {.output = on_output, .context = tap};
    int result, tries = ATTACH_TRIES;
    while ((result = run_attach(guest->sandbox, pid, &io, &tap->facts, &tap->run)) == -EBUSY &&
           --tries)
        wait_sleep(ATTACH_PAUSE_NS);
    return launch(tap, rpc, result);
}
