#include "serve/network.h"

#include "base/fields.h"
#include "base/io.h"
#include "client/policy.h"
#include "client/revision.h"

#define EVERYTHING "0.0.0.0/0"

enum { RULES_MAX = 1024 };

/* A range is taken only if it is one address or all of them. */
static int parse_rule(const json_t *given, rule_list *rules)
{
    const char *text = json_string_value(given);
    if (!text)
        return fail(-EINVAL, "bad request: a network rule is a text");
    const char *range = strchrnul(text, '/');
    auto_free char *host = must(strndup(text, (size_t)(range - text)));
    bool is_six = strchr(host, ':') != strrchr(host, ':') && *host != '[';
    if (*range && strcmp(range, "/0") != 0 && strcmp(range, is_six ? "/128" : "/32") != 0)
        return fail(-ENOTSUP, "deltabox does not support ranges of addresses, such as %.80s", text);
    auto_free char *rule =
        strcmp(range, "/0") == 0 ? copy_string("*") : format_string(is_six ? "[%s]" : "%s", host);
    return rules_parse(&(string_list){&rule, 1, 1}, rules);
}

static int parse_list(const json_t *network, const char *key, rule_list *rules)
{
    const json_t *list = json_object_get(network, key);
    if (list && (!json_is_array(list) || json_array_size(list) > RULES_MAX))
        return fail(-EINVAL, "bad request: %s is a list of up to %d rules", key, RULES_MAX);
    for (size_t i = 0; i < json_array_size(list); i++)
        TRY(parse_rule(json_array_get(list, i), rules));
    return 0;
}

/* Adds what the two have in common, and returns whether there is any. A host without a port is
 * allowed at the ports at which the server allows it. */
static bool allow_common(const struct endpoint *ours, const struct endpoint *wanted,
                         struct rules *rules)
{
    bool is_within = rule_covers_host(ours, wanted->host) || !strcmp(ours->host, wanted->host);
    bool is_around = !strcmp(wanted->host, "*") || rule_covers_host(wanted, ours->host);
    struct endpoint common = is_within ? *wanted : *ours;
    common.port = wanted->port ?: ours->port;
    if (!(is_within || is_around) || (wanted->port && !rule_allows(ours, &common)))
        return false;
    rules_add_allowed(rules, &common);
    return true;
}

/* As at E2B, an allowance wins over a denial. */
static int rules_for(const struct server *server, const json_t *network, struct rules *rules)
{
    scoped(rules_free) struct rules given = {0};
    TRY(parse_list(network, "allowOut", &given.allowed));
    TRY(parse_list(network, "denyOut", &given.denied));
    rules_assign(rules, &server->rules);
    vec_each(rule, &given.denied)
        rules_add_denied(rules, rule);
    vec_each(wanted, &given.allowed) {
        bool is_allowed = strcmp(wanted->host, "*") == 0;
        vec_each(ours, &server->rules.allowed)
            is_allowed |= allow_common(ours, wanted, rules);
        if (!is_allowed)
            return fail(-EPERM, "this server lets no sandbox reach %s", ENDPOINT_TEXT(wanted));
    }
    return 0;
}

int network_read(const struct server *server, const json_t *given, const json_t *internet,
                 json_t **network)
{
    scoped(rules_free) struct rules rules = {0};
    TRY(refuse_fields(given,
                      (const char *[]){"rules", "egressProxy", "dnsServers", "maskRequestHost",
                                       "exposeLocalhostPorts", "httpsPorts", NULL}));
    if (internet && !json_is_boolean(internet))
        return fail(-EINVAL, "bad request: allow_internet_access is true or false");
    *network = json_pack("{sO* sO*}", "allowOut", json_object_get(given, "allowOut"), "denyOut",
                         json_object_get(given, "denyOut"));
    if (json_is_false(internet))
        json_object_set_new(*network, "denyOut", json_pack("[s]", EVERYTHING));
    return rules_for(server, *network, &rules);
}

int network_apply(const struct server *server, deltabox *sandbox, const json_t *network)
{
    scoped(rules_free) struct rules rules = {0};
    TRY(rules_for(server, network, &rules));
    auto_message struct message request = {
        .body = json_pack("{ss s{so so sb}}", "verb", "policy", "change", "allow",
                          rules_json(&rules.allowed), "deny", rules_json(&rules.denied), "replaces",
                          true)};
    auto_message struct message reply = {0};
    /* A server that allows nothing has nothing to change. */
    return server->rules.allowed.count ? policy_exchange(sandbox, &request, &reply) : 0;
}
