#include "serve/routes.h"

#include <fnmatch.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "serve/access.h"
#include "serve/connect.h"
#include "serve/failures.h"
#include "serve/guests.h"
#include "serve/handlers.h"
#include "serve/lifecycle.h"
#include "serve/stream.h"

#define UPLOAD_MAX (8ULL << 30)
#define PROCESS(name) "POST", "/process.Process/" name
#define FILESYSTEM(name) "POST", "/filesystem.Filesystem/" name
#define ROUTE(...) ROUTE_OF(__VA_ARGS__)
#define ROUTE_OF(method, path, kind, ...)                                                          \
    {                                                                                              \
        method, path, kind, .handle = __VA_ARGS__                                                  \
    }

/* The control API's paths may also begin with "/v2". */
// clang-format off
static const struct route routes[] = {
    ROUTE(PROCESS("Start"), RPC_STREAM, answer_start),
    ROUTE(PROCESS("Connect"), RPC_STREAM, answer_attach),
    ROUTE(PROCESS("List"), RPC, answer_processes),
    ROUTE(PROCESS("Update"), RPC, answer_resize),
    ROUTE(PROCESS("SendSignal"), RPC, answer_signal),
    ROUTE(PROCESS("SendInput"), RPC, answer_input),
    ROUTE(PROCESS("StreamInput"), RPC_STREAM, answer_input_end, receive_input, UINT64_MAX),
    ROUTE(PROCESS("CloseStdin"), RPC, answer_close_input),
    ROUTE(FILESYSTEM("Stat"), RPC, answer_stat),
    ROUTE(FILESYSTEM("ListDir"), RPC, answer_list_dir),
    ROUTE(FILESYSTEM("MakeDir"), RPC, answer_make_dir),
    ROUTE(FILESYSTEM("Move"), RPC, answer_move),
    ROUTE(FILESYSTEM("Remove"), RPC, answer_remove),
    ROUTE(FILESYSTEM("WatchDir"), RPC_STREAM, answer_watch),
    ROUTE(FILESYSTEM("CreateWatcher"), RPC, answer_watcher_create),
    ROUTE(FILESYSTEM("GetWatcherEvents"), RPC, answer_watcher_events),
    ROUTE(FILESYSTEM("RemoveWatcher"), RPC, answer_watcher_remove),
    ROUTE("GET", "/files", SANDBOX, answer_download),
    ROUTE("POST", "/files", SANDBOX, answer_upload, receive_upload, UPLOAD_MAX),
    ROUTE("GET", "/health", SANDBOX, answer_health),
    ROUTE("POST", "/execute", SANDBOX, answer_execute),
    ROUTE("POST", "/contexts", SANDBOX, answer_context_create),
    ROUTE("GET", "/contexts", SANDBOX, answer_contexts),
    ROUTE("POST", "/contexts/*/restart", SANDBOX, answer_context_restart),
    ROUTE("DELETE", "/contexts/*", SANDBOX, answer_context_remove),
    ROUTE("POST", "/sandboxes", CONTROL, answer_create),
    ROUTE("GET", "/sandboxes", CONTROL, answer_list),
    ROUTE("GET", "/sandboxes/*", CONTROL_SANDBOX, answer_info),
    ROUTE("DELETE", "/sandboxes/*", CONTROL_SANDBOX, answer_kill),
    ROUTE("POST", "/sandboxes/*/fork", CONTROL_SANDBOX, answer_fork, .remounts = true),
    ROUTE("POST", "/sandboxes/*/timeout", CONTROL_SANDBOX, answer_timeout),
    ROUTE("POST", "/sandboxes/*/pause", CONTROL_SANDBOX, answer_pause),
    ROUTE("POST", "/sandboxes/*/connect", CONTROL_SANDBOX, answer_connect),
    ROUTE("POST", "/sandboxes/*/resume", CONTROL_SANDBOX, answer_connect),
    ROUTE("PUT", "/sandboxes/*/network", CONTROL_SANDBOX, answer_network),
    ROUTE("GET", "/sandboxes/*/metrics", CONTROL_SANDBOX, answer_metrics),
    ROUTE("POST", "/sandboxes/*/snapshots", CONTROL_SANDBOX, answer_snapshot, .remounts = true),
    ROUTE("POST", "/sandboxes/*/checkpoints", CONTROL_SANDBOX, answer_checkpoint, .remounts = true),
    ROUTE("GET", "/sandboxes/*/checkpoints", CONTROL_SANDBOX, answer_checkpoints),
    ROUTE("POST", "/sandboxes/*/rollback", CONTROL_SANDBOX, answer_rollback, .remounts = true),
    ROUTE("POST", "/sandboxes/*/gc", CONTROL_SANDBOX, answer_gc),
    ROUTE("GET", "/snapshots", CONTROL, answer_snapshots),
    ROUTE("DELETE", "/templates/*", CONTROL, answer_snapshot_delete),
};
// clang-format on

static void find_route(struct rpc *rpc)
{
    for (const struct route *route = routes; route < routes + COUNT(routes); route++) {
        const char *path = route->kind < SANDBOX ? path_below(rpc->path, "/v2") : NULL;
        path = path ?: rpc->path;
        if (strcmp(route->method, rpc->method) != 0 || fnmatch(route->path, path, FNM_PATHNAME))
            continue;
        const char *name = path + strcspn(route->path, "*");
        rpc->argument = must(strndup(name, strcspn(name, "/")));
        rpc->route = route;
        return;
    }
}

static int check_port(const struct rpc *rpc)
{
    const char *port = field_text(rpc->headers, "e2b-sandbox-port");
    return !*port || strcmp(port, "49983") == 0 || strcmp(port, "49999") == 0
               ? 0
               : fail(-ENOTSUP, "deltabox does not forward requests to ports inside a sandbox");
}

static int enter_sandbox(struct rpc *rpc)
{
    auto_free char *id = NULL;
    TRY(access_count(rpc->server, access_check_token(rpc, &id)));
    rpc->is_let_in = true;
    TRY(check_port(rpc));
    if (!rpc->route)
        return 0;
    if (guest_find(rpc->server, id, &rpc->guest) < 0)
        return -EHOSTDOWN;
    return guest_wake(rpc->guest, rpc->route->handle != answer_health);
}

static int enter_control(struct rpc *rpc)
{
    TRY(access_count(rpc->server, access_check_key(rpc)));
    rpc->is_let_in = true;
    return rpc->route && rpc->route->kind == CONTROL_SANDBOX
               ? guest_find(rpc->server, rpc->argument, &rpc->guest)
               : 0;
}

static int check_size(const struct rpc *rpc, uint64_t size)
{
    uint64_t most = rpc->route->most ?: BODY_MAX;
    return size > most ? fail(-EMSGSIZE, "the request is larger than %s", SIZE_TEXT(most)) : 0;
}

static int begin(struct rpc *rpc)
{
    const char *type = field_text(rpc->headers, "content-type");
    find_route(rpc);
    bool is_inside =
        rpc->route ? rpc->route->kind >= SANDBOX : *field_text(rpc->headers, "e2b-sandbox-id");
    TRY(is_inside ? enter_sandbox(rpc) : enter_control(rpc));
    if (!rpc->route)
        return fail(-ENOTSUP, "deltabox does not support %.20s %.200s", rpc->method, rpc->path);
    if (rpc->route->kind >= RPC && !strstr(type, "json"))
        return fail(-ENOTSUP, "deltabox speaks Connect only in JSON, and not \"%.80s\"", type);
    return check_size(rpc, strtoull(field_text(rpc->headers, "content-length"), NULL, 10));
}

void rpc_begin(struct rpc *rpc)
{
    if (!rpc->failure.code)
        error_keep(&rpc->failure, begin(rpc));
}

static int receive(struct rpc *rpc, const char *data, size_t size)
{
    TRY(check_size(rpc, rpc->received));
    if (rpc->route->receive)
        return rpc->route->receive(rpc, data, size);
    buffer_add(&rpc->body, data, size);
    return 0;
}

void rpc_receive(struct rpc *rpc, const char *data, size_t size)
{
    rpc->received += size;
    if (!rpc->failure.code)
        error_keep(&rpc->failure, receive(rpc, data, size));
}

static int read_body(struct rpc *rpc)
{
    if (rpc->route->receive)
        return 0;
    if (rpc->route->kind != RPC_STREAM)
        return message_parse(rpc->body.at, rpc->body.count, &rpc->in);
    size_t used = 0;
    TRY(envelope_parse(&rpc->body, &used, &rpc->in));
    return rpc->in ? 0 : fail(-EINVAL, "bad request: its message is cut short");
}

static int handle(struct rpc *rpc)
{
    TRY(error_raise(&rpc->failure));
    TRY(read_body(rpc));
    int result = rpc->route->handle(rpc);
    if (rpc->route->remounts)
        CLEAN_UP(guest_renew_watchers(rpc->guest));
    return result;
}

/* Whatever failed, it matters most that the sandbox has gone. The two APIs tell that differently.
 */
static int explain(struct rpc *rpc, int result)
{
    int state = rpc->guest && result != -EHOSTDOWN ? guest_explain(rpc->guest, result) : result;
    if (state != -EHOSTDOWN || rpc->route->kind >= SANDBOX)
        return state;
    return guest_state(rpc->guest) == GUEST_PAUSED ? -EBUSY : -ENOENT;
}

/* A stream's errors are in its last envelope, and its status is always 200. */
static void reply_failure(struct rpc *rpc, int result)
{
    enum route_kind kind = rpc->route ? rpc->route->kind : CONTROL;
    int status = failure_status(result);
    if (result == -EUSERS)
        reply_header(rpc, "Retry-After", "1");
    rpc->reply.type = kind == RPC_STREAM ? CONNECT_STREAM_TYPE : NULL;
    rpc->reply.bytes.count = 0;
    if (kind == RPC_STREAM)
        envelope_add_end(&rpc->reply.bytes, result);
    else if (kind == RPC)
        reply_json(rpc, status, failure_json(result));
    else
        reply_json(rpc, status, json_pack("{si ss}", "code", status, "message", deltabox_error()));
}

void rpc_answer(struct rpc *rpc)
{
    struct reply *reply = &rpc->reply;
    int result = handle(rpc);
    if (result < 0) {
        stream_end(reply);
        reply_failure(rpc, explain(rpc, result));
    }
    if (!reply->json && !reply->type && rpc->route->kind == RPC)
        reply->json = json_object();
    if (reply->json) {
        auto_free char *text = must(json_dumps(reply->json, JSON_COMPACT));
        buffer_add(&reply->bytes, text, strlen(text));
        reply->type = "application/json";
    }
    reply->status = reply->status ?: reply->type ? 200 : 204;
}

void rpc_free(struct rpc *rpc)
{
    stream_end(&rpc->reply);
    if (rpc->state)
        rpc->free_state(rpc->state);
    guest_release(&rpc->guest);
    json_decref(rpc->headers);
    json_decref(rpc->query);
    json_decref(rpc->in);
    json_decref(rpc->reply.json);
    json_decref(rpc->reply.headers);
    vec_free(&rpc->reply.bytes);
    vec_free(&rpc->reply.filler);
    vec_free(&rpc->body);
    error_clear(&rpc->failure);
    free(rpc->argument);
    free(rpc);
}
