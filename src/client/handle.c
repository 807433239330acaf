#include "client/handle.h"

#include "base/fiber.h"
#include "base/home.h"
#include "base/io.h"
#include "base/text.h"
#include "client/launch.h"
#include "client/view.h"
#include <stdarg.h>
#include <stdio.h>

const char *deltabox_error(void)
{
    static _Thread_local char text[ERROR_MAX];
    auto_free char *clean = printable(error_text());
    return format_into(text, sizeof text, "%s", clean);
}

deltabox *handle_new(const char *store, const char *name)
{
    deltabox *sandbox = allocate(1, sizeof *sandbox);
    *sandbox = (deltabox){.store = copy_string(store),
                          .name = copy_string(name),
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .owner = getpid()};
    return sandbox;
}

const char *deltabox_name(const deltabox *sandbox)
{
    return sandbox->name;
}

void deltabox_close(deltabox *sandbox)
{
    if (!sandbox)
        return;
    fd_list_close(&sandbox->idle);
    free(sandbox->store);
    free(sandbox->name);
    free(sandbox);
}

static void (*notice_handler)(const char *text);

void deltabox_on_notice(void (*handler)(const char *text))
{
    notice_handler = handler;
}

static void call_notice_handler(void *text)
{
    notice_handler(text);
}

void notify(const char *format, ...)
{
    char text[ERROR_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    auto_free char *clean = printable(text);
    if (notice_handler)
        fiber_call_outside(call_notice_handler, clean);
}

static int resume(const deltabox *sandbox)
{
    auto_message struct message request = {
        .body = json_pack("{ss ss}", "verb", "resume", "name", sandbox->name)};
    auto_message struct message reply = {0};
    TRY(daemon_call(sandbox->store, &request, &reply));
    const char *notice = json_string_value(json_object_get(reply.body, "notice"));
    /* A template has no files or processes of its own to lose. */
    if (notice && !is_saved_template(sandbox->name))
        notify("%s", notice);
    view_after_resume(sandbox->store, sandbox->name);
    return 0;
}

static int connect_to_keeper(const deltabox *sandbox)
{
    if (sandbox->connect)
        return sandbox->connect();
    auto_free char *path = format_string("%s/" HOME_SANDBOXES, sandbox->store);
    auto_fd int sandboxes = open_at(AT_FDCWD, path, O_PATH | O_DIRECTORY);
    auto_fd int dir = sandbox_dir_open(sandboxes, sandbox->name);
    TRY(dir);
    for (int resumes = sandbox->as_found ? 0 : 2;; resumes--) {
        int socket = socket_connect(dir, SANDBOX_SOCKET);
        if (socket != -ECONNREFUSED && socket != -ENOENT)
            return socket;
        if (!resumes)
            return fail(-ECONNREFUSED, "sandbox \"%s\" is not running", sandbox->name);
        TRY(resume(sandbox));
    }
}

int handle_take_connection(deltabox *sandbox)
{
    pid_t self = getpid();
    if (sandbox->owner != self) {
        sandbox->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        fd_list_close(&sandbox->idle);
        sandbox->owner = self;
    }
    pthread_mutex_lock(&sandbox->lock);
    int socket = sandbox->idle.count ? sandbox->idle.at[--sandbox->idle.count] : -1;
    pthread_mutex_unlock(&sandbox->lock);
    return socket >= 0 ? socket : connect_to_keeper(sandbox);
}

void handle_return_connection(deltabox *sandbox, int socket)
{
    /* The keeper polls each in every round, so those of a burst of calls must not stay. */
    enum { IDLE_MAX = 32 };
    pthread_mutex_lock(&sandbox->lock);
    if (sandbox->idle.count < IDLE_MAX)
        vec_push(&sandbox->idle, take_fd(&socket));
    pthread_mutex_unlock(&sandbox->lock);
    close_fd(&socket);
}

int handle_send(deltabox *sandbox, const struct message *request)
{
    auto_fd int socket = handle_take_connection(sandbox);
    TRY(socket);
    int result = message_send(socket, request);
    if (result == -ECONNRESET) {
        /* An idle connection to a keeper that has gone. A new one tells why. */
        close_fd(&socket);
        TRY(socket = connect_to_keeper(sandbox));
        result = message_send(socket, request);
    }
    return result < 0 ? result : take_fd(&socket);
}

int handle_await(const deltabox *sandbox, int socket, struct message *reply)
{
    int result = message_await(socket, reply);
    if (result == -ECONNRESET && !reply->body)
        return fail(result, "sandbox \"%s\" was removed or has stopped", sandbox->name);
    return result;
}

int handle_exchange(deltabox *sandbox, const struct message *request, struct message *reply)
{
    auto_message struct message ignored = {0};
    reply = reply ? reply : &ignored;
    auto_fd int socket = handle_send(sandbox, request);
    TRY(socket);
    int result = handle_await(sandbox, socket, reply);
    if (reply->body)
        handle_return_connection(sandbox, take_fd(&socket));
    return result;
}

int handle_call(deltabox *sandbox, json_t *body, struct message *reply)
{
    auto_message struct message request = {.body = body};
    return handle_exchange(sandbox, &request, reply);
}

json_t *with_text(json_t *body, const char *key, const char *text)
{
    if (body && text && json_object_set_new(body, key, json_string(text)) < 0) {
        json_decref(body);
        return NULL;
    }
    return body;
}

void handles_close(handle_list *handles)
{
    vec_each(handle, handles)
        deltabox_close(*handle);
    vec_free(handles);
}

static void find_all(const char *store, bool wants_templates, handle_list *handles)
{
    auto_free char *path = format_string("%s/" HOME_SANDBOXES, store);
    auto_fd int dir = open_dir(AT_FDCWD, path);
    auto_strings string_list names = {0};
    list_dir(dir, &names);
    string_list_sort(&names);
    vec_each(name, &names) {
        if (is_saved_template(*name) != wants_templates)
            continue;
        vec_push(handles, handle_new(store, *name));
        (*vec_last(handles))->as_found = true;
    }
}

void handles_find(const char *store, handle_list *handles)
{
    find_all(store, false, handles);
}

void handles_find_saved_templates(const char *store, handle_list *handles)
{
    find_all(store, true, handles);
}

int handle_open_dir(const deltabox *sandbox)
{
    auto_free char *path = format_string("%s/" HOME_SANDBOXES "/%s", sandbox->store, sandbox->name);
    return open_dir(AT_FDCWD, path);
}

int handle_open_volume_set(const deltabox *sandbox)
{
    auto_vec buffer id = {0};
    auto_free char *link =
        format_string("%s/" HOME_SANDBOXES "/%s/" SANDBOX_VOLUMES, sandbox->store, sandbox->name);
    TRY(read_file(AT_FDCWD, link, &id));
    auto_free char *path = format_string("%s/" HOME_VOLUME_SETS "/%s", sandbox->store, id.at);
    return open_dir(AT_FDCWD, path);
}
