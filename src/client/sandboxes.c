/* Creating, finding, describing and removing sandboxes. */
#include "base/fields.h"
#include "base/home.h"
#include "base/io.h"
#include "base/labels.h"
#include "base/text.h"
#include "client/handle.h"
#include "client/launch.h"
#include "client/origin.h"
#include "client/policy.h"
#include "client/saved_templates.h"
#include "client/secrets.h"
#include "client/view.h"

/* The policy file of the directory that the user is in counts as well as that of the top. */
static int start_below(json_t *policy, const struct deltabox_options *options, const char *top,
                       const char *here)
{
    json_object_set_new(policy, "start", json_string(path_below(here, top)));
    int result = policy_tighten_by(policy, options ? options->config : NULL, here);
    return result < 0 ? fail_context(result, "bad policy") : 0;
}

static int check_image_workspace(const json_t *policy, bool names_workspace)
{
    if (!json_object_get(policy, "image_workspace"))
        return 0;
    if (!*field_text(policy, "image"))
        return fail(-EINVAL,
                    "--image-workspace names a directory of an image, so it needs --image");
    if (names_workspace)
        return fail(-EINVAL, "give --workspace or --image-workspace, and not both");
    return *field_text(policy, "image_workspace") == '/'
               ? 0
               : fail(-EINVAL, "--image-workspace takes an absolute path");
}

static int create_anew(const struct deltabox_options *options, deltabox **sandbox)
{
    auto_message struct message request = {0};
    auto_message struct message reply = {0};
    auto_free char *store = NULL;
    const char *name;
    bool is_named = options && options->workspace;
    auto_free char *workspace = is_named ? copy_string(options->workspace) : default_workspace();
    auto_free char *here = is_named || *workspace == '.' ? NULL : realpath(".", NULL);
    TRY(options_pack(options, "create", workspace, &request));
    json_t *policy = json_object_get(request.body, "policy");
    TRY(check_image_workspace(policy, is_named));
    /* An image is a task's whole world, and what lies around the caller may be its solution. */
    bool is_empty = !is_named && (*field_text(policy, "image") || field_flag(policy, "impersonal"));
    if (here && !is_empty)
        TRY(start_below(policy, options, workspace, here));
    if (is_empty)
        pack_strings(&request.bytes, (const char *[]){EMPTY_WORKSPACE, "", "", "", "", NULL});
    else
        TRY(origin_pack(&request.bytes, workspace));
    TRY(origin_attach_root(&request));
    TRY(secrets_attach(&request));
    TRY(home_find(&store));
    TRY(daemon_call(store, &request, &reply));
    TRY(message_unpack(&reply, "{ss}", "name", &name));
    *sandbox = handle_new(store, name);
    return 0;
}

int deltabox_create(const struct deltabox_options *options, deltabox **sandbox)
{
    json_auto_t *given = NULL;
    json_auto_t *extended = json_object();
    /* A policy may take keys away from a template's, as from a parent's, and from nothing else. */
    if (options && policy_as_given(options->policy, options->config, &given) < 0)
        policy_for_fork(options->policy, options->config, given, extended);
    return json_object_get(given, "template") ? saved_template_create(options, given, sandbox)
                                              : create_anew(options, sandbox);
}

int deltabox_connect(const char *name, deltabox **sandbox)
{
    auto_free char *store = NULL;
    TRY(sandbox_name_check(name));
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
    view_before_removal(sandbox->store, sandbox->name);
    deltabox *found = handle_new(sandbox->store, sandbox->name);
    found->as_found = true;
    int result = handle_call(found, json_incref(request.body), NULL);
    deltabox_close(found);
    return result == -ECONNREFUSED ? daemon_call(sandbox->store, &request, &reply) : result;
}

int deltabox_template_remove(const char *name)
{
    auto_handle deltabox *template = NULL;
    TRY(saved_template_open(name, &template));
    return deltabox_destroy(template);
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

/* What only a keeper knows is null for a sandbox that is stopped. */
static void add_present(const char *store, json_t *row, bool with_written)
{
    auto_message struct message reply = {0};
    deltabox *sandbox = handle_new(store, json_string_value(json_object_get(row, "name")));
    sandbox->as_found = true;
    json_t *body = json_pack("{ss sb}", "verb", "size", "written", with_written);
    bool running = handle_call(sandbox, body, &reply) == 0;
    json_object_update_new(row, json_pack("{ss sn sn sn}", "state", running ? "running" : "stopped",
                                          "cpu_time", "memory", "processes"));
    if (with_written)
        json_object_set_new(row, "written", json_null());
    if (running) {
        json_object_update(row, reply.body);
        json_object_del(row, "error");
    }
    deltabox_close(sandbox);
}

/* Takes over `body`. */
static int ask_daemon(json_t *body, char **json)
{
    auto_message struct message request = {.body = body};
    auto_message struct message reply = {0};
    auto_free char *store = NULL;
    TRY(home_find(&store));
    TRY(daemon_call(store, &request, &reply));
    return dump(reply.body, json);
}

int deltabox_usage(char **json)
{
    return ask_daemon(json_pack("{ss}", "verb", "usage"), json);
}

int deltabox_gc_undo(const char *name, double age, char **json)
{
    if (name)
        TRY(sandbox_name_check(name));
    if (!(age >= 0 && age < 1e12))
        return fail(-EINVAL, "an age is a number of seconds, from 0");
    return ask_daemon(json_pack("{ss ss* sf}", "verb", "expire", "name", name, "age", age), json);
}

int deltabox_gc_bases(char **json)
{
    return ask_daemon(json_pack("{ss sb}", "verb", "expire", "bases", true), json);
}

int deltabox_list_with(const char *labels_json, char **json)
{
    json_auto_t *labels = json_loads(labels_json ? labels_json : "{}", 0, NULL);
    TRY(labels_check(labels));
    auto_message struct message request = {
        .body = json_pack("{ss sO}", "verb", "list", "labels", labels)};
    auto_message struct message reply = {0};
    auto_free char *store = NULL;
    TRY(home_find(&store));
    TRY(daemon_call(store, &request, &reply));
    json_t *list = json_object_get(reply.body, "list");
    for (size_t i = 0; i < json_array_size(list); i++)
        add_present(store, json_array_get(list, i), false);
    return dump(list, json);
}

int deltabox_list(char **json)
{
    return deltabox_list_with(NULL, json);
}

int deltabox_info(deltabox *sandbox, char **json)
{
    auto_message struct message request = {
        .body = json_pack("{ss ss}", "verb", "info", "name", sandbox->name)};
    auto_message struct message reply = {0};
    TRY(daemon_call(sandbox->store, &request, &reply));
    json_t *row = json_object_get(reply.body, "row");
    if (row)
        add_present(sandbox->store, row, true);
    return dump(row, json);
}

static int open_image(const char *path)
{
    if (strcmp(path, "-") != 0)
        return open_at(AT_FDCWD, path, O_RDONLY | O_NONBLOCK);
    int fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
    return fd < 0 ? fail_errno("read the standard input") : fd;
}

static int call_about_image(const char *name, const char *path, struct message *reply)
{
    auto_message struct message request = {
        .body = with_text(json_pack("{ss}", "verb", "image"), "name", name)};
    auto_message struct message ignored = {0};
    auto_free char *store = NULL;
    if (path)
        TRY(request.fds[request.fd_count++] = open_image(path));
    TRY(home_find(&store));
    return daemon_call(store, &request, reply ? reply : &ignored);
}

int deltabox_image_import(const char *path, const char *image)
{
    return call_about_image(image, path, NULL);
}

int deltabox_image_remove(const char *image)
{
    return call_about_image(image, NULL, NULL);
}

int deltabox_image_list(char **json)
{
    auto_message struct message reply = {0};
    TRY(call_about_image(NULL, NULL, &reply));
    return dump(json_object_get(reply.body, "list"), json);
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

/* Several at a time, since each waits for the disk. */
static int stop_sandboxes(const handle_list *handles)
{
    enum { AT_ONCE = 16 };
    auto_message struct message request = {.body = json_pack("{ss}", "verb", "stop")};
    scoped(error_clear) struct error first = {0};
    int sockets[AT_ONCE];
    for (size_t i = 0; i < handles->count + AT_ONCE; i++) {
        auto_message struct message reply = {0};
        auto_fd int socket = i >= AT_ONCE ? sockets[i % AT_ONCE] : -1;
        if (socket >= 0 && message_await(socket, &reply) < 0 && reply.body && !first.code)
            error_keep(&first, -EIO);
        sockets[i % AT_ONCE] = i < handles->count ? handle_send(handles->at[i], &request) : -1;
    }
    return error_raise(&first);
}

int deltabox_daemon_stop(void)
{
    auto_message struct message reply = {0};
    scoped(handles_close) handle_list handles = {0};
    auto_free char *store = NULL;
    TRY(home_find(&store));
    handles_find(store, &handles);
    handles_find_saved_templates(store, &handles);
    TRY(stop_sandboxes(&handles));
    TRY(ask_running_daemon("stop", &reply));
    home_await_writers(store);
    return 0;
}
