/* Creating, finding, describing and removing sandboxes. */
#include "base/home.h"
#include "base/io.h"
#include "base/progress.h"
#include "client/handle.h"
#include "client/launch.h"
#include "client/origin.h"

static int call_daemon(const char *store, const struct message *request, struct message *reply)
{
    auto_fd int socket = daemon_connect_or_start(store);
    TRY(socket);
    return message_call(socket, request, reply);
}

int deltabox_create(const struct deltabox_options *options, deltabox **sandbox)
{
    static const struct deltabox_options defaults;
    options = options ? options : &defaults;
    const char *name = options->name, *workspace = options->workspace;
    if (name)
        TRY(sandbox_name_check(name));
    auto_message struct message request = {
        .body = json_pack("{ss ss* sI sb}", "verb", "create", "name", name, "store_limit",
                          (json_int_t)options->store_limit, "progress", progress_hook != NULL)};
    auto_message struct message reply = {0};
    auto_free char *store = NULL;
    TRY(origin_pack(&request.bytes, workspace ? workspace : "."));
    TRY(origin_attach_root(&request));
    TRY(home_find(&store));
    TRY(call_daemon(store, &request, &reply));
    TRY(message_unpack(&reply, "{ss}", "name", &name));
    *sandbox = handle_new(store, name);
    return 0;
}

int deltabox_connect(const char *name, deltabox **sandbox)
{
    auto_free char *store = NULL;
    TRY(home_find(&store));
    deltabox *handle = handle_new(store, name);
    int socket = handle_take_connection(handle);
    if (socket < 0)
        return deltabox_close(handle), socket;
    handle_return_connection(handle, socket);
    *sandbox = handle;
    return 0;
}

int deltabox_destroy(deltabox *sandbox)
{
    auto_message struct message request = {
        .body = json_pack("{ss ss}", "verb", "remove", "name", sandbox->name)};
    auto_message struct message reply = {0};
    int result = handle_call(sandbox, json_incref(request.body), NULL);
    return result == -ECONNREFUSED ? call_daemon(sandbox->store, &request, &reply) : result;
}

int deltabox_remove(const char *name)
{
    auto_free char *store = NULL;
    TRY(sandbox_name_check(name));
    TRY(home_find(&store));
    deltabox *handle = handle_new(store, name);
    int result = deltabox_destroy(handle);
    deltabox_close(handle);
    return result;
}

static int dump(const json_t *value, char **json)
{
    *json = json_dumps(value, JSON_COMPACT);
    return *json ? 0 : fail(-EBADMSG, "the reply is malformed");
}

static void add_size(const char *store, json_t *row)
{
    auto_message struct message reply = {0};
    deltabox *sandbox = handle_new(store, json_string_value(json_object_get(row, "name")));
    bool running = handle_call(sandbox, json_pack("{ss}", "verb", "size"), &reply) == 0;
    json_object_set_new(row, "state", json_string(running ? "running" : "stopped"));
    if (running)
        json_object_update(row, reply.body);
    deltabox_close(sandbox);
}

int deltabox_list(char **json)
{
    auto_message struct message request = {.body = json_pack("{ss}", "verb", "list")};
    auto_message struct message reply = {0};
    auto_free char *store = NULL;
    TRY(home_find(&store));
    TRY(call_daemon(store, &request, &reply));
    json_t *list = json_object_get(reply.body, "list");
    for (size_t i = 0; i < json_array_size(list); i++)
        add_size(store, json_array_get(list, i));
    return dump(list, json);
}

static int report(deltabox *sandbox, const char *verb, char **json)
{
    auto_message struct message reply = {0};
    TRY(handle_call(sandbox, json_pack("{ss}", "verb", verb), &reply));
    return dump(json_object_get(reply.body, "list"), json);
}

int deltabox_log(deltabox *sandbox, char **json)
{
    return report(sandbox, "log", json);
}

int deltabox_ps(deltabox *sandbox, char **json)
{
    return report(sandbox, "ps", json);
}

/* Leaves `reply` empty if no daemon runs. */
static int ask_running_daemon(const char *verb, struct message *reply)
{
    auto_free char *store = NULL;
    TRY(home_find(&store));
    auto_fd int socket = daemon_connect(store);
    if (socket == -ENOENT || socket == -ECONNREFUSED)
        return 0;
    TRY(socket);
    auto_message struct message request = {.body = json_pack("{ss}", "verb", verb)};
    return message_call(socket, &request, reply);
}

int deltabox_daemon_status(char **json)
{
    auto_message struct message reply = {0};
    TRY(ask_running_daemon("status", &reply));
    if (!reply.body)
        reply.body = json_pack("{sb sn}", "running", false, "pid");
    return dump(reply.body, json);
}

int deltabox_daemon_stop(void)
{
    auto_message struct message reply = {0};
    return ask_running_daemon("stop", &reply);
}
