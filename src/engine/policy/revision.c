#include "engine/policy/revision.h"

#include "base/fields.h"
#include "base/io.h"
#include "base/policy_keys.h"

static json_t *names_of(const json_t *settings)
{
    json_t *names = json_array();
    for (size_t i = 0; i < json_array_size(settings); i++) {
        const char *setting = json_string_value(json_array_get(settings, i));
        json_array_append_new(names, json_stringn(setting, strcspn(setting, "=")));
    }
    return names;
}

static json_t *shown_value(const json_t *policy, const char *key)
{
    json_t *value = json_object_get(policy, key);
    const char *at = strrchr(field_text(policy, key), '@');
    if (at && strcmp(key, "proxy") == 0)
        return json_sprintf("http://***%s", at);
    return value && strcmp(key, "env") == 0 ? names_of(value) : json_incref(value);
}

#define AS_NAME(key, ...) key,

json_t *revision_show(const struct confinement *confinement)
{
    static const char *const keys[] = {POLICY_KEYS(AS_NAME, AS_NAME)};
    json_t *shown = json_pack("{s[] s[] s[]}", "allow", "deny", "publish");
    json_object_set(shown, "deny", json_object_get(confinement->policy, "deny"));
    for (size_t i = 0; i < COUNT(keys); i++)
        json_object_set_new(shown, keys[i], shown_value(confinement->policy, keys[i]));
    return shown;
}

static bool changes_rules(const json_t *change)
{
    return field_lists_any(change, "allow") || field_lists_any(change, "deny");
}

json_t *revision_lacks_proxy(const struct confinement *confinement, const json_t *change)
{
    if (confinement->gateway.proxy >= 0 ||
        !(changes_rules(change) || field_lists_any(change, "publish")))
        return NULL;
    return proxy_settings_of(confinement->policy);
}

/* Denials come first, so that one change can deny a domain and allow a host in it. */
static int revise_rules(struct confinement *confinement, const struct rules *given, bool replaces)
{
    scoped(rules_free) struct rules rules = {0};
    rules_assign(&rules, replaces ? given : &confinement->gateway.rules);
    for (size_t i = 0; !replaces && i < given->denied.count; i++)
        rules_add_denied(&rules, &given->denied.at[i]);
    for (size_t i = 0; !replaces && i < given->allowed.count; i++)
        rules_add_allowed(&rules, &given->allowed.at[i]);
    TRY(gateway_set_rules(&confinement->gateway, &rules));
    json_object_set_new(confinement->policy, "allow", rules_json(&rules.allowed));
    json_object_set_new(confinement->policy, "deny", rules_json(&rules.denied));
    return gateway_enforce(&confinement->gateway);
}

static int publish_all(struct confinement *confinement, const json_t *change)
{
    struct gateway *gateway = &confinement->gateway;
    auto_strings string_list wanted = {0};
    auto_strings string_list listed = {0};
    size_t before = gateway->listeners.count;
    field_list(change, "publish", &wanted);
    field_list(confinement->policy, "publish", &listed);
    vec_each(ports, &wanted) {
        int result = gateway_publish_later(gateway, *ports);
        if (result < 0)
            return gateway_keep_listeners(gateway, before), result;
        if (!string_list_has(&listed, *ports))
            vec_push(&listed, copy_string(*ports));
    }
    json_t *all = json_array();
    vec_each(ports, &listed)
        json_array_append_new(all, json_string(*ports));
    return json_object_set_new(confinement->policy, "publish", all);
}

int revision_apply(struct confinement *confinement, const json_t *change)
{
    scoped(rules_free) struct rules given = {0};
    TRY(rules_of_policy(change, &given));
    if (field_lists_any(change, "publish"))
        TRY(publish_all(confinement, change));
    json_object_set(confinement->policy, "timeout", json_object_get(change, "timeout"));
    return changes_rules(change) ? revise_rules(confinement, &given, field_flag(change, "replaces"))
                                 : 0;
}
