/* The request that removes a sandbox, after which its keeper may wait to be recycled. */
#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/creation.h"
#include "daemon/requests.h"
#include "engine/compare/changes.h"

/* The command asks for the status before it removes a sandbox. */
static bool is_harmless(const char *verb, const json_t *body)
{
    static const char *const harmless[] = {
        "exec",     "release", "stream", "wait",   "kill",   "resize",  "ps",
        "log",      "size",    "find",   "signal", "attach", "entries", "annotate",
        "refusals", "hidden",  "remove", "renew",  "own",    "repl",    NULL};
    return is_among(verb, harmless) ||
           (strcmp(verb, "policy") == 0 && !json_object_size(json_object_get(body, "change"))) ||
           (strcmp(verb, "changes") == 0 && field_number(body, "purpose") <= FOR_STATUS);
}

/* Parked forks hold on to what another request may free, and mostly that outdates them anyway. */
void request_note_for_recycling(const struct request *request, const char *verb)
{
    if (is_harmless(verb, request->in.body))
        return;
    keeper_leave_pool(request->keeper);
    if (strcmp(verb, "fork") != 0)
        pool_close(&request->keeper->forks);
}

/* The times of its top directories are those of its first start, so its age is bounded. */
static bool may_park(const struct recycling *recycling)
{
    enum { AGE_IN_WAITS = 5 };
    int64_t age = (monotonic_ns() - recycling->joined_at) / 1000000;
    return recycling->pristine.is_noted && pool_is_open(recycling->pool) &&
           age < AGE_IN_WAITS * (int64_t)pool_patience();
}

/* Returns whether it was taken. Until then it counts as being deleted, which a stop waits for. */
static bool park(struct keeper *keeper, int client, struct message *order)
{
    struct recycling *recycling = &keeper->recycling;
    int result = sandbox_remove_to_park(&keeper->sandbox);
    keeper_say_last(keeper, client, result);
    return result == 0 && sandbox_park(&keeper->sandbox, &recycling->pristine) == 0 &&
           pool_await(recycling->pool, keeper->signals, order);
}

/* A parent replaces a fork that fails. The request of a create has to go back to the daemon. */
static _Noreturn void give_up(struct keeper *keeper, int client, const struct message *order)
{
    sandbox_remove(&keeper->sandbox); /* frees any name that it has taken */
    if (client >= 0)
        creation_return(client, order);
    keeper_leave_pool(keeper);
    keeper_end(keeper, -1);
}

static int create_again(struct keeper *keeper, int client, const struct message *order,
                        json_t **terms)
{
    struct origin origin;
    const char *name = NULL;
    TRY(message_unpack(order, "{s?s}", "name", &name));
    TRY(creation_read_origin(order, &origin));
    TRY(lease_draft(NULL, json_object_get(order->body, "lease"), client, terms));
    return sandbox_create_again(&keeper->sandbox, name, &origin, &keeper->recycling.pristine);
}

static void fork_again(struct keeper *keeper, const json_t *order)
{
    int result =
        sandbox_fork_again(&keeper->sandbox, json_string_value(json_object_get(order, "name")),
                           field_text(order, "stem"), &keeper->recycling.pristine);
    keeper_announce_fork(keeper, result, json_object_get(order, "terms"));
}

int serve_remove(struct request *request)
{
    struct keeper *keeper = request->keeper;
    if (!may_park(&keeper->recycling))
        keeper_end(keeper, request->client->socket);
    auto_fd int writing = home_begin_writing(host.store);
    auto_message struct message order = {0};
    bool is_taken = park(keeper, request->client->socket, &order);
    auto_fd int client = creation_take_client(&order);
    json_auto_t *terms = NULL;
    if (!is_taken || (client >= 0 && create_again(keeper, client, &order, &terms) < 0))
        give_up(keeper, client, &order);
    if (client >= 0)
        keeper_announce(keeper, 0, terms, client);
    else
        fork_again(keeper, order.body);
    return REPLY_LATER;
}
