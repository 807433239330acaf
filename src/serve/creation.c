/* New guests: from an image, from the host's system, from a snapshot, and forks. Every key of their
 * policy is the server's, but for those few that a client may narrow. */
#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "client/saved_templates.h"
#include "serve/handlers.h"
#include "serve/lifecycle.h"
#include "serve/network.h"
#include "serve/snapshots.h"

/* Root could read all of the host's system. */
#define NOBODY "65534"

static const char *const default_templates[] = {"base", "code-interpreter-v1", NULL};

struct order {
    json_t *record, *policy;
    bool sets_network; /* once it is made */
};

static void order_free(struct order *order)
{
    json_decref(order->record);
    json_decref(order->policy);
}

static int begin_life(const struct rpc *rpc, json_t *record)
{
    char nonce[13];
    double ends, now = wall_seconds();
    TRY(lifecycle_read_end(rpc, &ends));
    random_hex(nonce, sizeof nonce - 1);
    json_object_del(record, "idempotencyKey");
    return json_object_update_new(record, json_pack("{ss sf sf sf}", "nonce", nonce, "started", now,
                                                    "ends", ends, "life", ends - now));
}

static int check_metadata(json_t *metadata)
{
    const char *key;
    json_t *value;
    if (metadata && !json_is_object(metadata))
        return fail(-EINVAL, "bad request: metadata is an object");
    json_object_foreach(metadata, key, value)
        if (!json_is_string(value) || strncmp(key, LABEL_PREFIX, strlen(LABEL_PREFIX)) == 0)
            return fail(-EINVAL, "bad request: metadata has texts, under keys that do not begin "
                                 "with \"" LABEL_PREFIX "\"");
    return 0;
}

static int read_record(const struct rpc *rpc, json_t **record)
{
    json_t *in = rpc->in, *metadata = json_object_get(in, "metadata"), *network = NULL;
    json_t *resume = json_object_get(in, "autoResume");
    const char *template, *key = field_text(rpc->headers, "idempotency-key");
    int pauses = false, with_memory = true, kept = 0;
    TRY(unpack_given(in, "{ss s?b s?b s?i}", "templateID", &template, "autoPause", &pauses,
                     "autoPauseMemory", &with_memory, "pausedRetentionSeconds", &kept));
    TRY(refuse_fields(in, (const char *[]){"iam", "volumeMounts", NULL}));
    TRY(check_metadata(metadata));
    TRY(check_variables(in, "envVars"));
    *record = json_pack("{ss so sb sb sb si}", "templateID", template, "metadata",
                        metadata ? json_incref(metadata) : json_object(), "autoPause", pauses,
                        "autoPauseMemory", with_memory, "autoResume", field_flag(resume, "enabled"),
                        "pausedRetentionSeconds", kept > 0 ? kept : 0);
    int result = network_read(rpc->server, json_object_get(in, "network"),
                              json_object_get(in, "allow_internet_access"), &network);
    json_object_set_new(*record, "network", network);
    TRY(result);
    TRY(begin_life(rpc, *record));
    return *key ? json_object_set_new(*record, "idempotencyKey", json_string(key)) : 0;
}

static void plan_fresh(const struct server *server, const char *image, struct order *order)
{
    order->policy = json_copy(server->policy);
    json_object_set_new(order->policy, "impersonal", json_true());
    json_object_set_new(order->policy, "image", json_string(image));
    json_object_set_new(order->record, "hasImage", json_boolean(image));
    /* A client could run its commands as root anyway. */
    if (image && !json_object_get(order->policy, "user") && !field_flag(order->policy, "landlock"))
        json_object_set_new(order->policy, "setuid", json_true());
    if (!image && geteuid() == 0 && !json_object_get(order->policy, "user"))
        json_object_set_new(order->policy, "user", json_string(NOBODY));
}

/* It may have been made with any policy. */
static int plan_offered(const struct server *server, const json_t *template, struct order *order)
{
    static const char *const keys[] = {"allow",  "secret", "ssh_agent", "proxy", "env",    "user",
                                       "memory", "cpus",   "pids",      "disk",  "timeout"};
    if (!*field_text(template, "image"))
        return fail(-EPERM, "the template \"%s\" has no image, and would show the host's home",
                    field_text(template, "name"));
    order->policy = json_pack("{sO}", "template", json_object_get(template, "name"));
    for (size_t i = 0; i < COUNT(keys); i++)
        json_object_set(order->policy, keys[i],
                        json_object_get(server->policy, keys[i]) ?: json_null());
    return json_object_set_new(order->record, "hasImage", json_true());
}

static void plan_snapshot(const struct server *server, const char *id, const json_t *taken,
                          struct order *order)
{
    auto_free char *name = snapshot_stored_name(server, id);
    order->policy = json_pack("{ss}", "template", name);
    order->sets_network = json_object_size(json_object_get(taken, "network"));
    json_object_set(order->record, "hasImage", json_object_get(taken, "hasImage"));
    json_object_set(order->record, "cpus", json_object_get(taken, "cpus"));
    json_object_set(order->record, "memory", json_object_get(taken, "memory"));
}

static int plan_source(const struct server *server, struct order *order)
{
    const char *id = field_text(order->record, "templateID");
    bool is_offered = string_list_has(&server->offered, id);
    json_auto_t *template = is_offered ? saved_template_find(id) : NULL;
    json_auto_t *taken = NULL;
    if (template)
        return plan_offered(server, template, order);
    if (!is_offered && is_among(id, default_templates))
        return plan_fresh(server, server->image, order), 0;
    if (!is_offered && snapshot_find(server, id, &taken) == 0)
        return plan_snapshot(server, id, taken, order), 0;
    if (!*id || !(is_offered || !server->image || strcmp(id, server->image) == 0))
        return fail(-ENOENT, "this server has no template or snapshot \"%.100s\"", id);
    return plan_fresh(server, id, order), 0;
}

static int plan_limit(const struct rpc *rpc, const char *field, const char *key, double unit,
                      struct order *order)
{
    double asked = 0, most = field_number(rpc->server->policy, key);
    TRY(unpack_given(rpc->in, "{s?F}", field, &asked));
    if (most && asked * unit > most)
        return fail(-EPERM, "on this server %s is at most %g", field, most / unit);
    if (asked) {
        json_object_set_new(order->policy, key, json_real(asked * unit));
        json_object_set_new(order->record, key, json_real(asked * unit));
    }
    return 0;
}

/* Each has its "=", so that none names a variable of the host. A later one wins. */
static void plan_variables(const struct rpc *rpc, struct order *order)
{
    auto_strings string_list settings = {0};
    auto_strings string_list ours = {0};
    json_t *list = json_array();
    field_list(rpc->server->policy, "env", &ours);
    list_variables(rpc->in, "envVars", &settings);
    vec_each(setting, &ours)
        json_array_insert_new(list, 0, json_string(*setting));
    vec_each(setting, &settings)
        json_array_append_new(list, json_string(*setting));
    if (settings.count || json_is_array(json_object_get(order->policy, "env")))
        json_object_set(order->policy, "env", list);
    json_decref(list);
}

static int plan(const struct rpc *rpc, struct order *order)
{
    const struct server *server = rpc->server;
    TRY(read_record(rpc, &order->record));
    TRY(plan_source(server, order));
    TRY(plan_limit(rpc, "cpuCount", "cpus", 1, order));
    TRY(plan_limit(rpc, "memoryMB", "memory", 1 << 20, order));
    plan_variables(rpc, order);
    order->sets_network |= json_object_size(json_object_get(order->record, "network")) > 0;
    order->sets_network &= server->rules.allowed.count > 0;
    if (order->sets_network)
        json_object_set_new(order->policy, "allow", json_array());
    return 0;
}

/* The caller frees it. */
static char *policy_text(const struct server *server, const struct order *order)
{
    json_t *labels = guest_labels(server, order->record);
    json_object_update_missing(labels, json_object_get(server->policy, "labels"));
    json_object_update_new(order->policy,
                           json_pack("{so sf}", "labels", labels, "ttl", guest_ttl(order->record)));
    return must(json_dumps(order->policy, JSON_COMPACT));
}

static int create(struct server *server, const struct order *order, struct guest **guest)
{
    auto_free char *text = policy_text(server, order);
    deltabox *sandbox = NULL;
    TRY(deltabox_create(
        &(struct deltabox_options){.store_limit = server->store_limit, .policy = text}, &sandbox));
    int result = order->sets_network
                     ? network_apply(server, sandbox, json_object_get(order->record, "network"))
                     : 0;
    if (result < 0) {
        CLEAN_UP(deltabox_destroy(sandbox));
        return deltabox_close(sandbox), result;
    }
    *guest = guest_add(server, sandbox, order->record);
    return 0;
}

/* The one that an earlier try of the same request has made, if any. */
static struct guest *find_earlier(struct server *server, const char *key)
{
    scoped(guests_release) guest_list all = {0};
    if (*key)
        guests_hold_all(server, &all);
    vec_each(guest, &all) {
        json_auto_t *record = guest_record(*guest);
        if (strcmp(field_text(record, "idempotencyKey"), key) == 0)
            return guest_hold(*guest);
    }
    return NULL;
}

int answer_create(struct rpc *rpc)
{
    struct server *server = rpc->server;
    scoped(order_free) struct order order = {0};
    TRY(plan(rpc, &order));
    scoped(guest_release) struct guest *guest =
        find_earlier(server, field_text(order.record, "idempotencyKey"));
    if (!guest) {
        TRY(guests_promise(server, 1));
        int result = create(server, &order, &guest);
        guests_promise(server, -1);
        TRY(result);
    }
    return reply_json(rpc, 201, guest_access_json(guest));
}

static int fork_guest(struct rpc *rpc, const char *checkpoint, size_t count,
                      const struct order *order)
{
    struct guest *parent = rpc->guest;
    auto_free char *text = policy_text(rpc->server, order);
    auto_free deltabox **forks = allocate(count, sizeof(deltabox *));
    TRY(deltabox_fork_with(parent->sandbox, checkpoint, count,
                           &(struct deltabox_options){.policy = text}, forks));
    json_t *results = json_array();
    for (size_t i = 0; i < count; i++) {
        scoped(guest_release) struct guest *fork = guest_add(rpc->server, forks[i], order->record);
        json_array_append_new(results, json_pack("{so}", "sandbox", guest_access_json(fork)));
        auto_locked(&parent->lock);
        json_object_update(fork->commands, parent->commands);
    }
    return reply_json(rpc, 201, results);
}

int answer_fork(struct rpc *rpc)
{
    json_auto_t *inherited = guest_record(rpc->guest);
    scoped(order_free) struct order order = {json_copy(inherited), json_object(), false};
    const char *checkpoint = NULL;
    json_int_t count = 1;
    TRY(unpack_given(rpc->in, "{s?I s?s}", "count", &count, "checkpointID", &checkpoint));
    if (count < 1 || count > DELTABOX_FORKS_MAX)
        return fail(-EINVAL, "bad request: a count is from 1 to %d", DELTABOX_FORKS_MAX);
    TRY(begin_life(rpc, order.record));
    TRY(guest_check_running(rpc->guest));
    TRY(guests_promise(rpc->server, (long)count));
    int result = fork_guest(rpc, checkpoint, (size_t)count, &order);
    guests_promise(rpc->server, -(long)count);
    return result;
}
