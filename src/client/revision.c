#include "client/revision.h"

#include "base/fields.h"
#include "base/io.h"
#include "client/launch.h"
#include "client/policy.h"
#include "client/secrets.h"

/* A request that has a descriptor already has new values for the secrets. */
static int bring_proxy(const deltabox *sandbox, json_t *settings, struct message *request)
{
    auto_message struct message order = {
        .body = json_pack("{ss sO}", "verb", "proxy", "policy", settings)};
    auto_message struct message reply = {0};
    order.fds[0] = !field_lists_any(settings, "secret") ? -1
                   : request->fd_count                  ? fcntl(request->fds[0], F_DUPFD_CLOEXEC, 3)
                                                        : secrets_open_values(sandbox);
    order.fd_count = order.fds[0] >= 0;
    TRY(daemon_call(sandbox->store, &order, &reply));
    if (reply.fd_count != 1)
        return fail(-EBADMSG, "the reply is malformed");
    request->fds[request->fd_count++] = take_fd(&reply.fds[0]);
    json_object_set(request->body, "authority", json_object_get(reply.body, "authority"));
    return 0;
}

int policy_exchange(deltabox *sandbox, struct message *request, struct message *reply)
{
    TRY(handle_exchange(sandbox, request, reply));
    json_t *settings = json_object_get(reply->body, "lacks_proxy");
    if (!settings)
        return 0;
    TRY(bring_proxy(sandbox, settings, request));
    message_free(reply);
    return handle_exchange(sandbox, request, reply);
}

int deltabox_policy(deltabox *sandbox, const char *change, char **json)
{
    auto_message struct message request = {.body =
                                               json_pack("{ss s{}}", "verb", "policy", "change")};
    auto_message struct message reply = {0};
    json_t *given = json_object_get(request.body, "change");
    if (change)
        TRY(policy_read_change(given, change));
    json_object_set_new(request.body, "lease", policy_take_lease(given));
    TRY(policy_exchange(sandbox, &request, &reply));
    *json = json_dumps(json_object_get(reply.body, "policy"), JSON_COMPACT);
    return *json ? 0 : fail(-EBADMSG, "the reply is malformed");
}

int deltabox_renew(deltabox *sandbox, double ttl)
{
    if (!(ttl > -1e9 && ttl < 1e9))
        return fail(-EINVAL, "a ttl is a number of seconds below 1e9");
    return handle_call(sandbox, json_pack("{ss sf}", "verb", "renew", "ttl", ttl), NULL);
}

int deltabox_own(deltabox *sandbox)
{
    return handle_call(sandbox, json_pack("{ss}", "verb", "own"), NULL);
}
