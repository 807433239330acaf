#include "client/repl/eval.h"

#include <signal.h>
#include <sys/eventfd.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/pipe.h"
#include "base/repl.h"
#include "base/wait.h"

enum { CHUNK = 65536, COMPLAINT_MAX = 1500, TIMED_OUT = 124 };
#define SECOND_NS 1000000000LL
/* From the start of an interrupt: when it turns to force, and when the caller stops waiting. */
#define FORCE_NS SECOND_NS
#define GIVE_UP_NS (5 * SECOND_NS)
/* However short the timeout, a REPL that nobody else has locked has this long to get ready. */
#define READY_NS (2 * SECOND_NS)
#define REPEAT_NS (SECOND_NS / 4)

enum phase { LOCKING, SYNCING, LOADING, RUNNING, FINISHED };

struct stream {
    int fd;
    char tag; /* of the last mark */
    struct frame_reader frames;
};

struct deltabox_eval {
    deltabox *sandbox;
    const struct dialect *dialect;
    const struct eval_handlers *handlers;
    void *context;
    char *name, *text, nonce[NONCE_SIZE + 1];
    enum phase phase;
    int socket, input, wake;
    int notices; /* of the lock; while LOCKING, of its release */
    struct stream streams[3];
    size_t text_sent;
    buffer request; /* the next to write */
    buffer complaint;
    double timeout;
    int64_t deadline, interrupted_at, signal_at; /* or 0 */
    bool is_capped, clears_the_way, has_signalled, is_revoked, is_abandoned;
    struct eval_outcome outcome;
    struct error failure; /* of a handler */
};

int repl_request(const struct dialect *dialect, const char *name, const char *step, json_t *fields,
                 struct message *request)
{
    auto_free char *key = format_string("%s.%s", dialect->kind, name ? name : REPL_DEFAULT);
    request->body = with_text(json_pack("{ss ss}", "verb", "repl", "step", step), "key", key);
    json_object_update_new(request->body, fields);
    return request->body ? 0 : fail(-EINVAL, "a name must be UTF-8");
}

/* `bytes` and `reply` may be NULL. */
static int ask(deltabox_eval *eval, const char *step, json_t *fields, const char *bytes,
               struct message *reply)
{
    auto_message struct message request = {0};
    auto_message struct message ignored = {0};
    TRY(repl_request(eval->dialect, eval->name, step, fields, &request));
    if (bytes)
        buffer_add(&request.bytes, bytes, strlen(bytes));
    if (eval->socket < 0)
        TRY(eval->socket = handle_send(eval->sandbox, &request));
    else
        message_send(eval->socket, &request); /* the missing reply tells why */
    return handle_await(eval->sandbox, eval->socket, reply ? reply : &ignored);
}

static void start_clock(deltabox_eval *eval)
{
    eval->deadline = eval->timeout ? monotonic_ns() + (int64_t)(eval->timeout * 1e9) : 0;
}

static void start_interrupt(deltabox_eval *eval, int64_t delay)
{
    if (!eval->interrupted_at)
        eval->signal_at = eval->interrupted_at = monotonic_ns() + delay;
}

/* A REPL that is idle answers meanwhile, and then nothing is signalled. */
static void interrupt_earlier(deltabox_eval *eval)
{
    start_interrupt(eval, SECOND_NS / 20);
}

static void queue_mark(deltabox_eval *eval, enum tag tag)
{
    if (!eval->request.count)
        dialect_add(&eval->request, eval->dialect->mark, SHORT_TEXT("%s%c", eval->nonce, tag));
}

static int take_grant(deltabox_eval *eval, struct message *grant)
{
    close_fd(&eval->notices);
    if (grant->fd_count)
        eval->notices = take_fd(&grant->fds[grant->fd_count - 1]);
    if (field_flag(grant->body, "busy"))
        return 0;
    if (grant->fd_count != 4)
        return fail(-EMFILE, "the pipes of the %s did not arrive", eval->dialect->kind);
    eval->input = take_fd(&grant->fds[0]);
    for (int i = 1; i < 3; i++)
        eval->streams[i].fd = take_fd(&grant->fds[i]);
    eval->phase = SYNCING;
    queue_mark(eval, TAG_READY);
    eval->has_signalled = field_flag(grant->body, "abandoned");
    if (eval->clears_the_way || eval->has_signalled)
        interrupt_earlier(eval);
    if (!eval->handlers)
        return 0;
    double longest = field_number(grant->body, "longest");
    eval->is_capped = longest > 0 && (!eval->timeout || eval->timeout > longest);
    if (eval->is_capped) {
        eval->timeout = longest;
        start_clock(eval);
    }
    if (eval->deadline && eval->deadline < monotonic_ns() + READY_NS)
        eval->deadline = monotonic_ns() + READY_NS;
    eval->text = eval->handlers->text(eval->context, grant->body);
    return 0;
}

int eval_try_lock(deltabox_eval *eval)
{
    auto_message struct message grant = {0};
    TRY(ask(eval, "lock", NULL, NULL, &grant));
    return take_grant(eval, &grant);
}

int eval_adopt(deltabox_eval *eval, int socket, json_t *options)
{
    auto_message struct message grant = {0};
    eval->socket = socket;
    TRY(ask(eval, "name", json_pack("{sO}", "options", options), eval->dialect->boot, &grant));
    return take_grant(eval, &grant);
}

/* Whether what is left of an interrupted command is to be killed now. */
static bool take_kill_rest(deltabox_eval *eval)
{
    bool is_due = eval->has_signalled && eval->dialect->kills_the_rest;
    eval->has_signalled = false;
    return is_due;
}

/* `last` is the command's last piece, if that is still to be sent. */
static int begin(deltabox_eval *eval, buffer *last)
{
    dialect_add(last, eval->dialect->run, eval->nonce);
    eval->phase = RUNNING;
    start_clock(eval);
    return ask(eval, "begin", json_pack("{sb}", "kill_rest", take_kill_rest(eval)), last->at, NULL);
}

static int on_ready(deltabox_eval *eval)
{
    auto_vec buffer piece = {0};
    eval->request.count = 0;
    eval->interrupted_at = eval->signal_at = 0;
    if (!eval->text)
        return eval->phase = FINISHED, 0;
    if (!eval->text[dialect_add_piece(eval->dialect, &piece, eval->text)])
        return begin(eval, &piece);
    eval->phase = LOADING;
    return 0;
}

static int on_mark(deltabox_eval *eval, int stream, const struct frame *frame)
{
    auto_vec buffer none = {0};
    eval->streams[stream].tag = frame->tag;
    if (frame->tag == TAG_ENDED && eval->phase == RUNNING) {
        eval->outcome.exit_code = (int)strtol(frame->text, NULL, 10) & 255;
        if (eval->streams[3 - stream].tag == TAG_ENDED)
            eval->phase = FINISHED;
    }
    if (stream != 1 || eval->is_revoked)
        return 0;
    if (frame->tag == TAG_STARTED) {
        queue_mark(eval, TAG_ENDED);
        /* A signal that came before this may have found nothing to interrupt. */
        if (eval->interrupted_at)
            eval->signal_at = eval->interrupted_at = monotonic_ns();
    }
    if (frame->tag == TAG_READY && eval->phase == SYNCING)
        return on_ready(eval);
    return frame->tag == TAG_LOADED && eval->phase == LOADING ? begin(eval, &none) : 0;
}

static void note_complaint(buffer *complaint, const struct frame *frame)
{
    buffer_add(complaint, frame->text, frame->size);
    if (complaint->count > COMPLAINT_MAX) {
        memmove(complaint->at, complaint->at + complaint->count - COMPLAINT_MAX, COMPLAINT_MAX + 1);
        complaint->count = COMPLAINT_MAX;
    }
}

static int on_frame(deltabox_eval *eval, int stream, const struct frame *frame)
{
    if (frame->tag >= 'a')
        return on_mark(eval, stream, frame);
    if (stream == 2 && !eval->handlers)
        note_complaint(&eval->complaint, frame);
    if (eval->streams[stream].tag != TAG_STARTED || !eval->handlers || eval->failure.code)
        return 0;
    if (error_keep(&eval->failure, eval->handlers->frame(eval->context, stream, frame)) < 0)
        start_interrupt(eval, 0);
    return 0;
}

static int take_frames(deltabox_eval *eval, int stream, bool is_last)
{
    struct frame frame;
    while (frames_next(&eval->streams[stream].frames, eval->nonce, is_last, &frame))
        TRY(on_frame(eval, stream, &frame));
    return 0;
}

/* Returns how many bytes it read. */
static int pump_output(deltabox_eval *eval, int stream)
{
    struct stream *from = &eval->streams[stream];
    ssize_t got = frames_read(&from->frames, from->fd, CHUNK);
    if (got == 0)
        close_fd(&from->fd);
    if (got <= 0)
        return 0;
    TRY(take_frames(eval, stream, false));
    return (int)got;
}

static void pump_input(deltabox_eval *eval)
{
    if (write_quietly(eval->input, eval->request.at, eval->request.count) >= 0)
        eval->request.count = 0;
    else if (errno == EPIPE)
        close_fd(&eval->input);
}

static void queue_text(deltabox_eval *eval)
{
    if (eval->phase != LOADING || eval->request.count || eval->text_sent == SIZE_MAX)
        return;
    if (eval->text[eval->text_sent]) {
        eval->text_sent +=
            dialect_add_piece(eval->dialect, &eval->request, eval->text + eval->text_sent);
    } else {
        queue_mark(eval, TAG_LOADED);
        eval->text_sent = SIZE_MAX;
    }
}

static int on_notice(deltabox_eval *eval)
{
    char bytes[64];
    if (eval->phase == LOCKING)
        return eval_try_lock(eval);
    ssize_t got = read(eval->notices, bytes, sizeof bytes);
    if (got > 0 && eval->phase == SYNCING)
        interrupt_earlier(eval);
    else if (got > 0)
        start_interrupt(eval, 0);
    else if (got == 0 || errno != EAGAIN)
        eval->is_revoked = true;
    return 0;
}

static int on_wake(deltabox_eval *eval)
{
    eventfd_read(eval->wake, &(eventfd_t){0});
    if (eval->phase != RUNNING)
        return fail(-ECONNABORTED, "the command was interrupted before it began");
    start_interrupt(eval, 0);
    return 0;
}

static int on_deadline(deltabox_eval *eval)
{
    eval->deadline = 0;
    if (eval->phase != RUNNING)
        return fail(-ETIMEDOUT,
                    "the %s \"%s\" of \"%s\" is still busy, so nothing was run; wait, or "
                    "interrupt or restart it",
                    eval->dialect->kind, eval->name, eval->sandbox->name);
    eval->outcome.timed_out = true;
    start_interrupt(eval, 0);
    return 0;
}

/* The mark is sent again, since the interrupt may have made a shell drop it. */
static int send_signal(deltabox_eval *eval, int64_t now)
{
    int64_t spent = now - eval->interrupted_at;
    bool is_first = eval->signal_at == eval->interrupted_at;
    /* Its start brings the signal, and two in quick succession can make bash exit. */
    if (is_first && eval->phase == RUNNING && eval->streams[1].tag != TAG_STARTED &&
        eval->streams[1].tag != TAG_ENDED)
        return eval->signal_at = now + FORCE_NS, 0;
    if (eval->phase == RUNNING && spent >= GIVE_UP_NS && !is_first) {
        eval->is_abandoned = true;
        eval->phase = FINISHED;
        return 0;
    }
    eval->signal_at = now + (is_first ? FORCE_NS : REPEAT_NS);
    eval->has_signalled = true;
    if (eval->phase == SYNCING || eval->streams[1].tag == TAG_STARTED)
        queue_mark(eval, eval->phase == SYNCING ? TAG_READY : TAG_ENDED);
    return ask(eval, "signal", json_pack("{sb}", "force", !is_first), NULL, NULL);
}

static int do_what_is_due(deltabox_eval *eval)
{
    int64_t now = monotonic_ns();
    if (eval->deadline && eval->deadline <= now)
        TRY(on_deadline(eval));
    return eval->signal_at && eval->signal_at <= now ? send_signal(eval, now) : 0;
}

/* News of a rollback comes first: what the pipes hold after it is not this command's. */
static int pump(deltabox_eval *eval)
{
    queue_text(eval);
    struct pollfd events[] = {
        {.fd = eval->notices, .events = POLLIN},
        {.fd = eval->wake, .events = POLLIN},
        {.fd = eval->request.count ? eval->input : -1, .events = POLLOUT},
        {.fd = eval->streams[2].fd, .events = POLLIN},
        {.fd = eval->streams[1].fd, .events = POLLIN},
    };
    int64_t due = earlier_deadline(eval->deadline, eval->signal_at), left = due - monotonic_ns();
    if (wait_poll(events, COUNT(events), !due ? -1 : left > 0 ? left : 0) < 0)
        return fail_errno("wait for the %s", eval->dialect->kind);
    if (events[0].revents)
        return on_notice(eval);
    if (events[1].revents)
        TRY(on_wake(eval));
    if (events[2].revents)
        pump_input(eval);
    for (int stream = 2; stream > 0; stream--)
        if (events[5 - stream].revents)
            TRY(pump_output(eval, stream));
    return eval->phase == FINISHED ? 0 : do_what_is_due(eval);
}

/* Only what waits now: a child that was left running may never stop printing. */
static int pump_rest(deltabox_eval *eval, int stream)
{
    int got = 1;
    for (long left = (long)pipe_pending(eval->streams[stream].fd); left > 0 && got; left -= got)
        TRY(got = pump_output(eval, stream));
    return take_frames(eval, stream, true);
}

/* The keeper says which it was: an exit of the REPL, or a rollback. */
static int on_revoked(deltabox_eval *eval)
{
    TRY(ask(eval, "check", NULL, NULL, NULL));
    TRY(pump_rest(eval, 2));
    TRY(pump_rest(eval, 1));
    eval->outcome.has_exited = eval->phase != FINISHED;
    return 0;
}

static int unlock(deltabox_eval *eval)
{
    struct eval_outcome *outcome = &eval->outcome;
    auto_message struct message reply = {0};
    json_t *fields = json_pack("{so* sb sb sb sb}", "exit_code",
                               outcome->has_exited ? NULL : json_integer(outcome->exit_code),
                               "timed_out", outcome->timed_out, "capped", eval->is_capped,
                               "abandoned", eval->is_abandoned, "kill_rest", take_kill_rest(eval));
    TRY(ask(eval, "unlock", fields, NULL, &reply));
    handle_return_connection(eval->sandbox, take_fd(&eval->socket));
    outcome->exit_code =
        outcome->timed_out ? TIMED_OUT : (int)field_number(reply.body, "exit_code");
    outcome->out_of_memory = field_flag(reply.body, "out_of_memory");
    outcome->cost.duration = field_number(reply.body, "duration");
    outcome->cost.cpu_time = field_number(reply.body, "cpu_time");
    if (eval->handlers)
        tell_refusals(json_object_get(reply.body, "refusals"));
    return 0;
}

static int report_abandoned(const deltabox_eval *eval)
{
    error_set(0,
              "a command in the %s \"%s\" of \"%s\" takes no interrupt, and runs on; wait for "
              "it, or restart the %s",
              eval->dialect->kind, eval->name, eval->sandbox->name, eval->dialect->kind);
    if (!eval->outcome.timed_out)
        return -EBUSY;
    notify("%s", error_text());
    return 0;
}

static int run_to_end(deltabox_eval *eval)
{
    while (eval->phase != FINISHED && !eval->is_revoked)
        TRY(pump(eval));
    bool has_begun = eval->phase >= RUNNING;
    if (eval->is_revoked)
        TRY(on_revoked(eval));
    TRY(unlock(eval));
    if (eval->handlers && !has_begun)
        return fail(-EOWNERDEAD, "the %s \"%s\" of \"%s\" has ended; restart it",
                    eval->dialect->kind, eval->name, eval->sandbox->name);
    if (eval->failure.code)
        return error_raise(&eval->failure);
    return eval->is_abandoned ? report_abandoned(eval) : 0;
}

int eval_finish(deltabox_eval *eval, struct eval_outcome *outcome)
{
    if (eval->socket < 0)
        return fail(-EINVAL, "the command has finished already");
    int result = run_to_end(eval);
    if (result != -EINTR)
        close_fd(&eval->socket);
    *outcome = eval->outcome;
    return result;
}

int eval_new(deltabox *sandbox, const struct dialect *dialect, const char *name, double timeout,
             const struct eval_handlers *handlers, void *context, deltabox_eval **ret)
{
    deltabox_eval *eval = allocate(1, sizeof *eval);
    *eval = (deltabox_eval){.sandbox = sandbox,
                            .dialect = dialect,
                            .handlers = handlers,
                            .context = context,
                            .name = copy_string(name ? name : REPL_DEFAULT),
                            .socket = -1,
                            .input = -1,
                            .wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                            .notices = -1,
                            .streams = {{.fd = -1}, {.fd = -1}, {.fd = -1}},
                            .timeout = timeout};
    int result = eval->wake < 0 ? fail_errno("make an eventfd") : check_timeout(timeout);
    if (result < 0)
        return deltabox_eval_free(eval), result;
    random_hex(eval->nonce, NONCE_SIZE);
    start_clock(eval);
    *ret = eval;
    return 0;
}

void eval_clear_the_way(deltabox_eval *eval)
{
    eval->clears_the_way = true;
}

void *eval_context(const deltabox_eval *eval, const struct eval_handlers *handlers)
{
    return eval->handlers == handlers ? eval->context : NULL;
}

const char *eval_complaint(const deltabox_eval *eval)
{
    return eval->complaint.count ? eval->complaint.at : "";
}

void deltabox_eval_interrupt(deltabox_eval *eval)
{
    eventfd_write(eval->wake, 1);
}

void deltabox_eval_cost(const deltabox_eval *eval, struct deltabox_cost *cost)
{
    *cost = eval->outcome.cost;
}

void deltabox_eval_free(deltabox_eval *eval)
{
    if (!eval)
        return;
    int *fds[] = {&eval->socket, &eval->input, &eval->wake, &eval->notices};
    for (size_t i = 0; i < COUNT(fds); i++)
        close_fd(fds[i]);
    for (int i = 1; i < 3; i++) {
        close_fd(&eval->streams[i].fd);
        vec_free(&eval->streams[i].frames.held);
    }
    if (eval->handlers)
        eval->handlers->free(eval->context);
    error_clear(&eval->failure);
    vec_free(&eval->request);
    vec_free(&eval->complaint);
    free(eval->name);
    free(eval->text);
    free(eval);
}
