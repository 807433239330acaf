/* A fork's keeper is a fork of its parent's, so it has every checkpoint without copying one. */
#include <deltabox.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>

#include "base/fields.h"
#include "base/io.h"
#include "daemon/requests.h"
#include "engine/ops/saved_template.h"
#include "engine/policy/fork_policy.h"

/* The new keeper returns this through the same calls as its parent, back into the keeper's loop. */
enum { IN_CHILD = REPLY_LATER };

struct order {
    struct checkpoint *checkpoint;
    const char *name; /* or NULL */
    size_t count;
    int archive; /* a delta on the checkpoint, or -1 */
    struct fork_policy own;
    json_t *terms;                 /* of each one's lease */
    uint64_t size_limit;           /* 0 for the parent's */
    const json_t *template_record; /* if it is to be a saved template */
};

#define ORDER_NONE ((struct order){.count = 1, .archive = -1, .own = FORK_POLICY_NONE})

static void order_free(struct order *order)
{
    json_decref(order->own.policy);
    json_decref(order->terms);
}

/* Several with a name are numbered from 1. It lives until the end of the enclosing block. */
#define NAME_OF(order, index)                                                                      \
    ((order)->name && (order)->count > 1 ? SHORT_TEXT("%s-%zu", (order)->name, (index) + 1)        \
                                         : (order)->name)

/* One that has been started. */
struct started {
    int socket;
    bool is_recycled;
};

typedef VEC(struct started) started_list;

static void started_list_close(started_list *forks)
{
    vec_each(each, forks)
        close_fd(&each->socket);
    vec_free(forks);
}

static int become(struct keeper *keeper, const struct order *order, size_t index)
{
    struct sandbox *sandbox = &keeper->sandbox;
    struct checkpoint *checkpoint = order->checkpoint;
    TRY(sandbox_become_fork(sandbox, NAME_OF(order, index)));
    TRY(fork_policy_adopt(&sandbox->confinement, &sandbox->location, &order->own));
    if (order->size_limit) {
        sandbox->history.size_limit = order->size_limit;
        sandbox->confinement.is_unstored = true;
    }
    if (order->template_record)
        return sandbox_start_as_saved_template(sandbox, checkpoint, order->template_record);
    if (order->archive >= 0)
        TRY(sandbox_import(sandbox, NULL, order->checkpoint, order->archive, &checkpoint));
    else if (pool_patience())
        return sandbox_start_pristine(sandbox, checkpoint, &keeper->recycling.pristine);
    return sandbox_start_at(sandbox, checkpoint);
}

static void start_in_child(struct keeper *keeper, const struct order *order, size_t index,
                           int parent)
{
    keeper_disconnect(keeper);
    keeper_join_pool(keeper, parent);
    keeper_announce_fork(keeper, become(keeper, order, index), order->terms);
    if (!keeper->recycling.pristine.is_noted)
        keeper_leave_pool(keeper);
}

static int start_fork(struct keeper *keeper, const struct order *order, started_list *forks,
                      size_t index)
{
    int ends[2];
    TRY(socket_pair(SOCK_STREAM, ends));
    auto_fd int theirs = ends[1];
    forks->at[index] = (struct started){.socket = ends[0]};
    pid_t pid = fork();
    if (pid == 0) {
        started_list_close(forks);
        start_in_child(keeper, order, index, take_fd(&theirs));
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

static int take_parked(struct keeper *keeper, const struct order *order, size_t index)
{
    auto_message struct message message = {
        .body = json_pack("{ss ss* sO}", "stem", keeper->sandbox.location.name, "name",
                          NAME_OF(order, index), "terms", order->terms)};
    return pool_take(&keeper->forks, &message);
}

/* Once no parked one is left, none is looked for again. */
static int start_next(struct keeper *keeper, const struct order *order, started_list *forks)
{
    size_t index = forks->count;
    bool may_recycle =
        order->archive < 0 && !order->template_record && (!index || vec_last(forks)->is_recycled);
    int socket = may_recycle ? take_parked(keeper, order, index) : -1;
    vec_push(forks, (struct started){socket, .is_recycled = socket >= 0});
    return socket < 0 ? start_fork(keeper, order, forks, index) : 0;
}

/* A recycled one that fails, or has just expired, is replaced. */
static int start_all(struct keeper *keeper, const struct order *order, started_list *forks,
                     json_t *names)
{
    size_t at_once = 3 * (size_t)get_nprocs();
    vec_reserve(forks, order->count);
    for (size_t ready = 0; ready < order->count;) {
        int result = 0;
        if (forks->count < order->count && forks->count < ready + at_once) {
            result = start_next(keeper, order, forks);
        } else if ((result = await_fork(forks->at[ready].socket, names)) == 0) {
            ready++;
        } else if (forks->at[ready].is_recycled) {
            close_fd(&forks->at[ready].socket);
            result = start_fork(keeper, order, forks, ready);
        }
        if (result != 0)
            return result;
    }
    return 0;
}

static void call_off(const started_list *forks)
{
    vec_each(each, forks)
        shutdown(each->socket, SHUT_WR);
    char ignored[256];
    vec_each(each, forks)
        while (read(each->socket, ignored, sizeof ignored) > 0)
            ;
}

/* A fork has its parent's history as that was when it was first forked. Its name and its lease come
 * with each order. */
static void set_origin(struct keeper *keeper, const struct order *order)
{
    const buffer *manifest = &keeper->sandbox.saver.manifest;
    auto_vec buffer origin = {0};
    auto_free char *policy = order->own.policy ? json_dumps(order->own.policy, JSON_COMPACT) : NULL;
    buffer_add_string(&origin, order->checkpoint->id);
    buffer_add_string(&origin, policy ? policy : "");
    buffer_add(&origin, &order->size_limit, sizeof order->size_limit);
    buffer_add(&origin, manifest->at, manifest->count);
    pool_set_origin(&keeper->forks, &origin);
}

static int make_forks(struct request *request, const struct order *order)
{
    scoped(started_list_close) started_list forks = {0};
    json_t *names = json_array();
    request->out.body = json_pack("{ss so}", "checkpoint", order->checkpoint->id, "names", names);
    set_origin(request->keeper, order);
    int result = start_all(request->keeper, order, &forks, names);
    if (result < 0)
        return call_off(&forks), result;
    vec_each(each, &forks) {
        send(each->socket, "", 1, MSG_NOSIGNAL);
        pool_add(&request->keeper->forks, take_fd(&each->socket));
    }
    return result;
}

/* The descriptors are the values of its secrets and then its proxy, if it has them. */
static int read_policy(const struct request *request, struct order *order)
{
    const struct message *in = &request->in;
    size_t has_values = field_flag(in->body, "has_values");
    order->own.policy = fork_policy_derive(request->sandbox->confinement.policy,
                                           json_object_get(in->body, "policy"),
                                           json_object_get(in->body, "extended"));
    order->own.values = has_values && in->fd_count ? in->fds[0] : -1;
    order->own.proxy = in->fd_count > has_values ? in->fds[has_values] : -1;
    order->own.authority = field_text(in->body, "authority");
    return order->count > 1 && field_lists_any(order->own.policy, "publish")
               ? fail(-EINVAL, "a port of the host leads to one sandbox, so publish needs one fork")
               : 0;
}

static int read_order(const struct request *request, struct order *order)
{
    json_int_t count, limit = 0;
    TRY(message_unpack(&request->in, "{sI s?s s?I}", "count", &count, "name", &order->name,
                       "store_limit", &limit));
    if (count < 1 || count > DELTABOX_FORKS_MAX)
        return fail(-EINVAL, "one call makes from 1 to %d forks", DELTABOX_FORKS_MAX);
    order->count = (size_t)count;
    order->size_limit = limit > 0 ? (uint64_t)limit : 0;
    if (order->name)
        TRY(sandbox_name_check(NAME_OF(order, order->count - 1)));
    TRY(read_policy(request, order));
    return lease_draft(request->keeper->lease.terms, json_object_get(request->in.body, "lease"),
                       request->client->socket, &order->terms);
}

/* Without a name it takes a checkpoint, which need not be kept if the client says so. */
static int open_start(const struct request *request, const char *name, const char *message,
                      struct order *order)
{
    struct checkpoint_options options = {message,
                                         .expires = field_flag(request->in.body, "expires")};
    return sandbox_open_checkpoint(request->sandbox, name, &options, &order->checkpoint);
}

/* If the reply has "lacks_proxy", the client asks again and brings one. */
int serve_fork(struct request *request)
{
    scoped(order_free) struct order order = ORDER_NONE;
    const char *name = NULL;
    TRY(message_unpack(&request->in, "{s?s}", "checkpoint", &name));
    TRY(read_order(request, &order));
    json_t *lacking = fork_policy_lacks_proxy(&request->sandbox->confinement, &order.own);
    if (lacking)
        return request->out.body = json_pack("{so}", "lacks_proxy", lacking), 0;
    if (is_saved_template(request->sandbox->location.name))
        name = request->sandbox->history.head->id;
    TRY(open_start(request, name, "fork", &order));
    TRY(sandbox_prepare_fork(request->sandbox, order.checkpoint));
    return make_forks(request, &order);
}

/* A template has no lease, and so outlasts its sandbox's. */
int serve_save_template(struct request *request)
{
    struct sandbox *sandbox = request->sandbox;
    struct order order = ORDER_NONE;
    const char *name = NULL, *template;
    TRY(message_unpack(&request->in, "{s?s ss}", "checkpoint", &name, "template", &template));
    TRY(saved_template_name_check(template));
    TRY(open_start(request, name, "template", &order));
    TRY(sandbox_prepare_fork(sandbox, order.checkpoint));
    json_auto_t *record =
        saved_template_describe(sandbox, order.checkpoint, template,
                                json_object_get(request->keeper->lease.terms, "labels"));
    order.template_record = record;
    return make_forks(request, &order);
}

/* Its parent is whichever sandbox has the earlier checkpoint, and gives it no lease. */
int serve_import(struct request *request)
{
    scoped(order_free) struct order order = ORDER_NONE;
    const char *since;
    TRY(message_unpack(&request->in, "{ss s?s}", "since", &since, "name", &order.name));
    if (request->in.fd_count != 1)
        return fail(-EBADMSG, "malformed request: it needs a file");
    order.archive = request->in.fds[0];
    order.own.policy = fork_policy_derive(request->sandbox->confinement.policy, NULL, NULL);
    TRY(lease_draft(NULL, json_object_get(request->in.body, "lease"), request->client->socket,
                    &order.terms));
    TRY(sandbox_open_checkpoint(request->sandbox, since, NULL, &order.checkpoint));
    TRY(sandbox_prepare_fork(request->sandbox, NULL));
    return make_forks(request, &order);
}
