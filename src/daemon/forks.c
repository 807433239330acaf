/* A fork's keeper is a fork of its parent's, so it has every checkpoint without copying one. */
#include <deltabox.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>

#include "base/io.h"
#include "daemon/requests.h"
#include "engine/ops/saved_template.h"

/* The new keeper returns this through the same calls as its parent, back into the keeper's loop. */
enum { IN_CHILD = REPLY_LATER };

struct order {
    struct checkpoint *checkpoint;
    const char *name;
    int archive;                   /* a delta on the checkpoint, or -1 */
    const json_t *template_record; /* if it is to be a saved template */
};

static int become(struct keeper *keeper, const struct order *order)
{
    struct sandbox *sandbox = &keeper->sandbox;
    struct checkpoint *checkpoint = order->checkpoint;
    TRY(sandbox_become_fork(sandbox, order->name));
    if (order->template_record)
        return sandbox_start_as_saved_template(sandbox, checkpoint, order->template_record);
    if (order->archive >= 0)
        TRY(sandbox_import(sandbox, NULL, order->checkpoint, order->archive, &checkpoint));
    else if (pool_patience())
        return sandbox_start_pristine(sandbox, checkpoint, &keeper->recycling.pristine);
    return sandbox_start_at(sandbox, checkpoint);
}

static void start_in_child(struct keeper *keeper, const struct order *order, int parent)
{
    keeper_disconnect(keeper);
    keeper_join_pool(keeper, parent);
    keeper_announce_fork(keeper, become(keeper, order));
    if (!keeper->recycling.pristine.is_noted)
        keeper_leave_pool(keeper);
}

static int start_fork(struct keeper *keeper, const struct order *order, fd_list *forks)
{
    int ends[2];
    TRY(socket_pair(SOCK_STREAM, ends));
    auto_fd int theirs = ends[1];
    vec_push(forks, ends[0]);
    pid_t pid = fork();
    if (pid == 0) {
        fd_list_close(forks);
        start_in_child(keeper, order, take_fd(&theirs));
        return IN_CHILD;
    }
    return pid < 0 ? fail_errno("fork") : 0;
}

static int await_fork(int socket, json_t *names)
{
    auto_message struct message reply = {0};
    TRY(message_await(socket, &reply));
    json_array_append(names, json_object_get(reply.body, "name"));
    return 0;
}

static int take_parked(struct keeper *keeper)
{
    auto_message struct message order = {
        .body = json_pack("{ss}", "stem", keeper->sandbox.location.name)};
    return pool_take(&keeper->forks, &order);
}

/* Recycled forks come first in the list, and are counted. */
static int start_next(struct keeper *keeper, const struct order *order, fd_list *forks,
                      size_t *recycled)
{
    int socket = order->archive < 0 && !order->template_record && *recycled == forks->count
                     ? take_parked(keeper)
                     : -1;
    if (socket < 0)
        return start_fork(keeper, order, forks);
    vec_push(forks, socket);
    ++*recycled;
    return 0;
}

/* A recycled one that fails, or has just expired, is replaced. */
static int start_all(struct keeper *keeper, const struct order *order, size_t count, fd_list *forks,
                     json_t *names)
{
    size_t at_once = 3 * (size_t)get_nprocs(), recycled = 0;
    vec_reserve(forks, count);
    for (size_t ready = 0; ready < count;) {
        while (forks->count < count && forks->count < ready + at_once) {
            int result = start_next(keeper, order, forks, &recycled);
            if (result != 0)
                return result;
        }
        int result = await_fork(forks->at[ready], names);
        if (result >= 0) {
            ready++;
        } else if (ready < recycled) {
            close_fd(&forks->at[ready]);
            vec_remove(forks, ready);
            recycled--;
        } else {
            return result;
        }
    }
    return 0;
}

static void call_off(const fd_list *forks)
{
    vec_each(socket, forks)
        shutdown(*socket, SHUT_WR);
    char ignored[256];
    vec_each(socket, forks)
        while (read(*socket, ignored, sizeof ignored) > 0)
            ;
}

/* A fork has its parent's history as that was when it was first forked. */
static void set_origin(struct keeper *keeper, const struct checkpoint *checkpoint)
{
    const buffer *manifest = &keeper->sandbox.saver.manifest;
    auto_vec buffer origin = {0};
    buffer_add_string(&origin, checkpoint->id);
    buffer_add(&origin, manifest->at, manifest->count);
    pool_set_origin(&keeper->forks, &origin);
}

static int make_forks(struct request *request, const struct order *order, size_t count)
{
    auto_fds fd_list forks = {0};
    json_t *names = json_array();
    request->out.body = json_pack("{ss so}", "checkpoint", order->checkpoint->id, "names", names);
    set_origin(request->keeper, order->checkpoint);
    int result = start_all(request->keeper, order, count, &forks, names);
    if (result < 0)
        return call_off(&forks), result;
    vec_each(socket, &forks) {
        send(*socket, "", 1, MSG_NOSIGNAL);
        pool_add(&request->keeper->forks, take_fd(socket));
    }
    return result;
}

int serve_fork(struct request *request)
{
    struct order order = {.archive = -1};
    const char *name = NULL;
    json_int_t count;
    TRY(message_unpack(&request->in, "{s?s sI}", "checkpoint", &name, "count", &count));
    if (count < 1 || count > DELTABOX_FORKS_MAX)
        return fail(-EINVAL, "one call makes from 1 to %d forks", DELTABOX_FORKS_MAX);
    if (is_saved_template(request->sandbox->location.name))
        name = request->sandbox->history.head->id;
    TRY(sandbox_open_checkpoint(request->sandbox, name, "fork", &order.checkpoint));
    TRY(sandbox_prepare_fork(request->sandbox, order.checkpoint));
    return make_forks(request, &order, (size_t)count);
}

int serve_save_template(struct request *request)
{
    struct sandbox *sandbox = request->sandbox;
    struct order order = {.archive = -1};
    const char *name = NULL, *template;
    TRY(message_unpack(&request->in, "{s?s ss}", "checkpoint", &name, "template", &template));
    TRY(saved_template_name_check(template));
    TRY(sandbox_open_checkpoint(sandbox, name, "template", &order.checkpoint));
    TRY(sandbox_prepare_fork(sandbox, order.checkpoint));
    json_auto_t *record = saved_template_describe(sandbox, order.checkpoint, template);
    order.template_record = record;
    return make_forks(request, &order, 1);
}

int serve_import(struct request *request)
{
    struct order order = {.archive = request->in.fds[0]};
    const char *since;
    TRY(message_unpack(&request->in, "{ss s?s}", "since", &since, "name", &order.name));
    if (request->in.fd_count != 1)
        return fail(-EBADMSG, "malformed request: it needs a file");
    TRY(sandbox_open_checkpoint(request->sandbox, since, NULL, &order.checkpoint));
    TRY(sandbox_prepare_fork(request->sandbox, NULL));
    return make_forks(request, &order, 1);
}
