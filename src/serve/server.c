#include "serve/server.h"

#include "base/fields.h"
#include "base/home.h"
#include "base/io.h"
#include "client/policy.h"
#include "serve/access.h"
#include "serve/guests.h"
#include "serve/tokens.h"

enum { DAY = 24 * 3600, STRANGERS_RATE = 100 };

static int check_policy(const json_t *policy)
{
    if (json_array_size(json_object_get(policy, "publish")))
        return fail(-EINVAL,
                    "a server takes no --publish, since its sandboxes cannot share a port");
    if (json_object_get(policy, "template"))
        return fail(-EINVAL, "a server's policy has no template; offer one with --template");
    return 0;
}

int server_open(struct server *server, const struct server_settings *settings)
{
    *server = (struct server){.key = settings->key,
                              .store_limit = settings->store_limit,
                              .most_sandboxes = settings->most_sandboxes,
                              .requests = allowance_new(settings->rate),
                              .strangers = allowance_new(STRANGERS_RATE),
                              .lock = PTHREAD_MUTEX_INITIALIZER};
    TRY(home_find(&server->store));
    TRY(policy_as_given(settings->policy, settings->config, &server->policy));
    json_object_del(server->policy, "owned");
    TRY(check_policy(server->policy));
    TRY(rules_of_policy(server->policy, &server->rules));
    vec_each(name, settings->offered)
        vec_push(&server->offered, copy_string(*name));
    server->image = json_string_value(json_object_get(server->policy, "image"));
    server->longest_life = field_number(server->policy, "ttl") ?: DAY;
    TRY(tokens_start(server));
    return guests_adopt(server);
}
