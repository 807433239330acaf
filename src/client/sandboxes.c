/* Creating, finding, describing and removing sandboxes. */
#include "base/home.h"
#include "base/io.h"
#include "client/handle.h"
#include "client/launch.h"

static int call_daemon(const char *store, const struct message *request, struct message *reply)
{
    auto_fd int socket = daemon_connect_or_start(store);
    TRY(socket);
    return message_call(socket, request, reply);
}

static int add_paths(buffer *paths, const char *workspace)
{
    struct stat status;
    auto_free char *real = realpath(workspace, NULL);
    if (!real || stat(real, &status) < 0)
        return fail_errno("cannot use %s as the workspace", workspace);
    if (!S_ISDIR(status.st_mode))
        return fail(-ENOTDIR, "cannot use %s as the workspace: it is not a directory", workspace);
    const char *given = getenv("HOME");
    auto_free char *home = given ? realpath(given, NULL) : NULL;
    buffer_add_string(paths, real);
    buffer_add_string(paths, home ? home : "");
    return 0;
}

int deltabox_create(const char *name, const char *workspace, deltabox **sandbox)
{
    if (name)
        TRY(sandbox_name_check(name));
    auto_message struct message request = {
        .body = json_pack("{ss ss*}", "verb", "create", "name", name)};
    auto_message struct message reply = {0};
    auto_free char *store = NULL;
    TRY(add_paths(&request.bytes, workspace ? workspace : "."));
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

int deltabox_list(char **json)
{
    auto_message struct message request = {.body = json_pack("{ss}", "verb", "list")};
    auto_message struct message reply = {0};
    auto_free char *store = NULL;
    TRY(home_find(&store));
    TRY(call_daemon(store, &request, &reply));
    return dump(json_object_get(reply.body, "list"), json);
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
