#include "engine/policy/fork_policy.h"

#include "base/fields.h"
#include "base/io.h"
#include "base/secret.h"
#include "engine/policy/secrets.h"

/* Which key of the policy has put a setting into "env". */
static const char *source_of(const char *setting)
{
    size_t length = strcspn(setting, "=");
    auto_free char *name = must(strndup(setting, length));
    auto_free char *placeholder = secret_placeholder(name);
    const char *value = setting + length + (setting[length] == '=');
    if (strcmp(value, PROXY_INSIDE "/" PROXY_SSH_AGENT) == 0)
        return "ssh_agent";
    return strcmp(value, PROXY_INSIDE "/" PROXY_BUNDLE) == 0 || strcmp(value, placeholder) == 0
               ? "secret"
               : "env";
}

static json_t *list_of(const json_t *policy, const char *key)
{
    json_t *list = json_array();
    json_array_extend(list, json_object_get(policy, key));
    return list;
}

/* Of two settings the first wins. */
static json_t *derive_env(const json_t *parent, const json_t *given, const json_t *extended)
{
    auto_strings string_list inherited = {0};
    json_t *env = list_of(given, "env");
    field_list(parent, "env", &inherited);
    vec_each(setting, &inherited) {
        const char *source = source_of(*setting);
        if (!json_object_get(given, source) || field_flag(extended, source))
            json_array_append_new(env, json_string(*setting));
    }
    return env;
}

static void set_list(json_t *policy, const char *key, json_t *list)
{
    if (json_array_size(list) || json_object_get(policy, key))
        json_object_set(policy, key, list);
    json_decref(list);
}

json_t *fork_policy_derive(const json_t *parent, const json_t *given, const json_t *extended)
{
    const char *key;
    json_t *value;
    if (!json_object_size(given) && !json_object_get(parent, "publish"))
        return NULL;
    json_auto_t *policy = json_copy((json_t *)parent);
    json_object_del(policy, "publish");
    if (json_object_get(given, "secret"))
        json_object_del(policy, "claude_login");
    if (json_object_get(given, "ssh_agent"))
        json_object_del(policy, "ssh_agent_socket");
    json_object_foreach((json_t *)given, key, value) {
        if (json_is_null(value))
            json_object_del(policy, key);
        else
            json_object_set(policy, key, value);
    }
    if (field_flag(extended, "allow")) {
        json_t *hosts = list_of(parent, "allow");
        json_array_extend(hosts, json_object_get(given, "allow"));
        set_list(policy, "allow", hosts);
    }
    set_list(policy, "env", derive_env(parent, given, extended));
    return json_incref(policy);
}

/* Secrets that are given come with their values, which may be new. */
static bool can_share_proxy(const struct confinement *parent, const struct fork_policy *own)
{
    return parent->gateway.proxy >= 0 && own->values < 0 &&
           json_array_size(json_object_get(parent->policy, "secret")) ==
               json_array_size(json_object_get(own->policy, "secret")) &&
           strcmp(field_text(parent->policy, "proxy"), field_text(own->policy, "proxy")) == 0;
}

json_t *fork_policy_lacks_proxy(const struct confinement *parent, const struct fork_policy *own)
{
    return own->policy && own->proxy < 0 && gateway_needs_proxy(own->policy) &&
                   !can_share_proxy(parent, own)
               ? proxy_settings_of(own->policy)
               : NULL;
}

static int publish_ports(struct confinement *confinement)
{
    auto_strings string_list published = {0};
    field_list(confinement->policy, "publish", &published);
    vec_each(ports, &published)
        TRY(gateway_publish_later(&confinement->gateway, *ports));
    return 0;
}

int fork_policy_adopt(struct confinement *confinement, const struct location *location,
                      const struct fork_policy *own)
{
    if (!own->policy)
        return 0;
    json_auto_t *parents = confinement->policy;
    confinement->policy = json_incref(own->policy);
    confinement->is_unstored = true;
    if (own->values >= 0)
        TRY(secrets_store_own(location, own->values));
    TRY(gateway_start_again(&confinement->gateway, own->policy, own->proxy, own->authority));
    return publish_ports(confinement);
}
