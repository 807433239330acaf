/* Each call of a tool has a thread, so that a long command holds up nothing and can be cancelled.
 */
#include "agent/mcp.h"

#include <signal.h>
#include <time.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"

#define META "io.modelcontextprotocol/"
enum { LINE_MOST = 32 << 20, CALLS_MAX = 64, IN_ORDER_MS = 50, LAST_WAIT_MS = 2000 };
enum {
    NOT_JSON = -32700,
    BAD_REQUEST = -32600,
    NO_METHOD = -32601,
    BAD_PARAMETERS = -32602,
    BAD_VERSION = -32022
};

/* The first is stateless, and the others are agreed on by `initialize`. */
static const char *const versions[] = {"2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26",
                                       "2024-11-05"};

struct pending {
    struct server *server;
    json_t *request;
    pthread_t thread;
    struct tool_call call;
};

struct server {
    struct toolbox *tools;
    int output;
    pthread_mutex_t writing;
    VEC(struct pending *) calls;
};

static void respond(struct server *server, const json_t *request, const char *key, json_t *value)
{
    json_auto_t *message = json_pack("{ss sO? so}", "jsonrpc", "2.0", "id",
                                     json_object_get(request, "id"), key, value);
    auto_free char *text = must(json_dumps(message, JSON_COMPACT));
    auto_free char *line = format_string("%s\n", text);
    pthread_mutex_lock(&server->writing);
    write_all(server->output, line, strlen(line));
    pthread_mutex_unlock(&server->writing);
}

static void refuse(struct server *server, const json_t *request, int code, const char *why,
                   json_t *data)
{
    respond(server, request, "error",
            json_pack("{si so so*}", "code", code, "message", printable_json(why), "data", data));
}

static const char *version_of(const json_t *request)
{
    return field_text(json_object_get(json_object_get(request, "params"), "_meta"),
                      META "protocolVersion");
}

static json_t *identity(void)
{
    return json_pack("{ss ss}", "name", "deltabox", "version", DELTABOX_VERSION);
}

static void reply(struct server *server, const json_t *request, json_t *result)
{
    if (strcmp(version_of(request), versions[0]) == 0 ||
        json_object_get(result, "supportedVersions"))
        json_object_update_new(result, json_pack("{ss s{so}}", "resultType", "complete", "_meta",
                                                 META "serverInfo", identity()));
    respond(server, request, "result", result);
}

static json_t *cacheable(json_t *result)
{
    json_object_update_new(result, json_pack("{si ss}", "ttlMs", 3600000, "cacheScope", "private"));
    return result;
}

static json_t *version_list(void)
{
    json_t *list = json_array();
    for (size_t i = 0; i < COUNT(versions); i++)
        json_array_append_new(list, json_string(versions[i]));
    return list;
}

static size_t version_index(const char *wanted)
{
    size_t i = 0;
    while (i < COUNT(versions) && strcmp(versions[i], wanted) != 0)
        i++;
    return i;
}

static json_t *introduce(const char *key, json_t *value)
{
    return json_pack("{s{s{}} ss so}", "capabilities", "tools", "instructions", tools_instructions,
                     key, value);
}

static json_t *initialize(const json_t *parameters)
{
    size_t i = version_index(field_text(parameters, "protocolVersion"));
    json_t *result =
        introduce("protocolVersion", json_string(versions[i && i < COUNT(versions) ? i : 1]));
    json_object_set_new(result, "serverInfo", identity());
    return result;
}

static void *run_call(void *argument)
{
    struct pending *pending = argument;
    json_auto_t *result = tool_run(&pending->call);
    if (!pending->call.cancelled)
        reply(pending->server, pending->request, json_incref(result));
    return NULL;
}

/* Forgets the calls from `first` on that end within the time. */
static void collect(struct server *server, size_t first, long milliseconds)
{
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_nsec += milliseconds * 1000000;
    end = (struct timespec){end.tv_sec + end.tv_nsec / 1000000000, end.tv_nsec % 1000000000};
    for (size_t i = server->calls.count; i-- > first;) {
        struct pending *pending = server->calls.at[i];
        if (pthread_timedjoin_np(pending->thread, NULL, &end) != 0)
            continue;
        json_decref(pending->request);
        free(pending);
        vec_remove(&server->calls, i);
    }
}

static void start_call(struct server *server, json_t *request, const json_t *parameters)
{
    const struct tool *tool = tool_find(server->tools, field_text(parameters, "name"));
    collect(server, 0, 0);
    if (!tool || server->calls.count >= CALLS_MAX) {
        refuse(server, request, BAD_PARAMETERS,
               tool ? "too many calls are under way" : "there is no such tool", NULL);
        return;
    }
    struct pending *pending = allocate(1, sizeof *pending);
    *pending = (struct pending){server, json_incref(request),
                                .call = {.tools = server->tools,
                                         .tool = tool,
                                         .arguments = json_object_get(parameters, "arguments")}};
    if (pthread_create(&pending->thread, NULL, run_call, pending) != 0)
        abort();
    /* Quick calls keep their order for a client that does not wait. */
    size_t index = vec_push(&server->calls, pending);
    collect(server, index, IN_ORDER_MS);
}

static void dispatch(struct server *server, json_t *request)
{
    const char *method = field_text(request, "method"), *version = version_of(request);
    const json_t *parameters = json_object_get(request, "params");
    if (json_is_object(request) && !json_object_get(request, "id")) {
        vec_each(pending, &server->calls)
            if (strcmp(method, "notifications/cancelled") == 0 &&
                json_equal(json_object_get((*pending)->request, "id"),
                           json_object_get(parameters, "requestId")))
                tool_cancel(&(*pending)->call);
    } else if (!*method) {
        refuse(server, request, BAD_REQUEST, "a request is an object with a method", NULL);
    } else if (*version && version_index(version) == COUNT(versions)) {
        refuse(server, request, BAD_VERSION, "unsupported protocol version",
               json_pack("{so ss}", "supported", version_list(), "requested", version));
    } else if (strcmp(method, "initialize") == 0) {
        reply(server, request, initialize(parameters));
    } else if (strcmp(method, "server/discover") == 0) {
        reply(server, request, cacheable(introduce("supportedVersions", version_list())));
    } else if (strcmp(method, "ping") == 0) {
        reply(server, request, json_object());
    } else if (strcmp(method, "tools/list") == 0) {
        reply(server, request,
              cacheable(json_pack("{so}", "tools", tools_describe(server->tools))));
    } else if (strcmp(method, "tools/call") == 0) {
        start_call(server, request, parameters);
    } else {
        refuse(server, request, NO_METHOD, "there is no such method", NULL);
    }
}

static void take_line(struct server *server, const buffer *line)
{
    json_error_t error;
    if (line->count <= LINE_MOST && strspn(line->at, " \t\r") == line->count)
        return;
    json_auto_t *request =
        line->count > LINE_MOST ? NULL : json_loadb(line->at, line->count, JSON_ALLOW_NUL, &error);
    if (request)
        dispatch(server, request);
    else
        refuse(server, NULL, NOT_JSON,
               line->count > LINE_MOST ? "a message may have up to 32 MiB" : error.text, NULL);
}

int mcp_serve(struct toolbox *tools, int input, int output)
{
    struct server server = {tools, output, PTHREAD_MUTEX_INITIALIZER, {0}};
    auto_vec buffer line = {0};
    char chunk[65536];
    signal(SIGPIPE, SIG_IGN);
    for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(input, chunk, sizeof chunk))) > 0;) {
        for (char *at = chunk, *end; at < chunk + got; at = end ? end + 1 : chunk + got) {
            end = memchr(at, '\n', (size_t)(chunk + got - at));
            if (line.count <= LINE_MOST)
                buffer_add(&line, at, (size_t)((end ? end : chunk + got) - at));
            if (end)
                take_line(&server, &line);
            line.count = end ? 0 : line.count;
        }
    }
    if (line.count)
        take_line(&server, &line);
    for (collect(&server, 0, LAST_WAIT_MS); server.calls.count; collect(&server, 0, IN_ORDER_MS))
        vec_each(pending, &server.calls)
            tool_cancel(&(*pending)->call);
    vec_free(&server.calls);
    return 0;
}
