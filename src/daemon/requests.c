#include "daemon/requests.h"

#include "base/io.h"
#include "engine/live/live.h"
#include "fs/mount/refresh.h"

#define AS_HANDLER(verb, ...) serve_##verb,

/* In the order of request_types. */
static int (*const handlers[])(struct request *request) = {KEEPER_REQUESTS(AS_HANDLER, AS_HANDLER)};

int serve_stop(struct request *request)
{
    return keeper_stop(request->keeper, request->client->socket);
}

static int provide(struct sandbox *sandbox, enum request_needs needs)
{
    if (needs == NEEDS_NOTHING)
        return 0;
    TRY(deferred_take_error(&sandbox->deferred));
    files_refresh(&sandbox->live->files);
    TRY(instance_follow_host(sandbox->live));
    if (needs == NEEDS_FILES)
        return 0;
    TRY(sandbox_settle(sandbox, SETTLE_INSTANCE));
    return sandbox_check_alive(sandbox);
}

/* Looking at a sandbox is no use of it, and nor is what is done to all at once, such as a stop. */
static void note_use(const struct sandbox *sandbox, int (*handler)(struct request *request))
{
    if (handler == serve_exec || handler == serve_checkpoint || handler == serve_rollback)
        utimensat(sandbox->location.dir, SANDBOX_WORKSPACE, NULL, 0);
}

static int run(struct request *request, const struct request_type *type)
{
    TRY(request_check(type, request->in.body));
    TRY(provide(request->sandbox, type->needs));
    note_use(request->sandbox, handlers[type - request_types]);
    return handlers[type - request_types](request);
}

static int explain(const struct request *request, int result)
{
    return result < 0 ? fail_context(result, "cannot %s \"%s\"", request->type->doing,
                                     request->sandbox->location.name)
                      : result;
}

static int dispatch(struct request *request)
{
    const char *verb, *name = request->sandbox->location.name;
    TRY(message_unpack(&request->in, "{ss}", "verb", &verb));
    TRY(message_check_version(&request->in, SHORT_TEXT("sandbox \"%s\"", name)));
    if (!(request->type = request_type_find(verb)))
        return fail(-EBADMSG, "malformed request: there is no verb \"%.80s\"", verb);
    request_note_for_recycling(request, verb);
    return explain(request, run(request, request->type));
}

static void request_end(struct request *request)
{
    sandbox_settle(request->sandbox, SETTLE_FILES);
    message_free(&request->in);
    message_free(&request->out);
}

bool request_serve(struct keeper *keeper, struct client *client)
{
    struct request request = {.keeper = keeper, .sandbox = &keeper->sandbox, .client = client};
    client_drop_waiting(client);
    int received = message_receive(client->socket, &request.in);
    int result = received < 0 ? received : dispatch(&request);
    if (result != REPLY_LATER && received != -ECONNRESET)
        message_reply(client->socket, result, &request.out);
    if (received < 0) {
        serve_release(&request);
        request_abandon_repl(&request);
    }
    request_end(&request);
    return received >= 0;
}

bool request_resume(struct keeper *keeper, struct client *client)
{
    struct request request = {.keeper = keeper, .sandbox = &keeper->sandbox, .client = client};
    int result;
    if (!waiting_resume(&request, &result))
        return false;
    if (result != REPLY_LATER)
        message_reply(client->socket, explain(&request, result), &request.out);
    request_end(&request);
    return true;
}
