#include "cli/policy.h"

#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/terminal.h"

static int labels_from_option(const string_list *values, bool needs_values, json_t *labels)
{
    vec_each(each, values) {
        size_t length = strcspn(*each, "=");
        auto_free char *key = must(strndup(*each, length));
        const char *value = (*each)[length] ? *each + length + 1 : NULL;
        if (!value && needs_values)
            return fail(-EINVAL, "a label is written K=V");
        if (json_object_set_new(labels, key, value ? json_string(value) : json_null()) < 0)
            return fail(-EINVAL, "a label must be UTF-8 text");
    }
    return 0;
}

int list_by_labels(const struct invocation *call, char **json)
{
    json_auto_t *labels = json_object();
    TRY(labels_from_option(option_values(call, "label"), false, labels));
    auto_free char *text = must(json_dumps(labels, 0));
    return deltabox_list_with(text, json);
}

static json_t *labels_in(json_t *policy)
{
    if (!json_object_get(policy, "labels"))
        json_object_set_new(policy, "labels", json_object());
    return json_object_get(policy, "labels");
}

/* Returns false if a value is not UTF-8. */
static bool take_option(const string_list *values, const char *key, enum policy_kind kind,
                        json_t *policy)
{
    if (!values->count || kind == POLICY_LABELS)
        return true;
    json_t *value = kind == POLICY_FLAG   ? json_true()
                    : kind >= POLICY_SIZE ? json_string(*vec_last(values))
                                          : json_array();
    bool is_text = json_object_set_new(policy, key, value) == 0;
    for (size_t i = 0; json_is_array(value) && i < values->count; i++)
        is_text &= json_array_append_new(value, json_string(values->at[i])) == 0;
    return is_text;
}

#define BY_OPTION(key, kind, least, option, ...) {key, option, kind},
#define BY_NAME(key, kind, least) {key, key, kind},

int policy_from_options(const struct invocation *call, json_t **policy)
{
    static const struct {
        const char *key, *option;
        enum policy_kind kind;
    } keys[] = {POLICY_KEYS(BY_OPTION, BY_NAME)};
    *policy = json_object();
    for (size_t i = 0; i < COUNT(keys); i++)
        if (!take_option(option_values(call, keys[i].option), keys[i].key, keys[i].kind, *policy))
            return fail(-EINVAL, "a policy must be UTF-8 text");
    const string_list *labels = option_values(call, "label");
    return labels->count ? labels_from_option(labels, true, labels_in(*policy)) : 0;
}

/* `*text` is their policy, which the caller frees. */
static int read_options(const struct invocation *call, const char *name, const json_t *policy,
                        struct deltabox_options *options, char **text)
{
    *text = json_object_size(policy) ? json_dumps(policy, 0) : NULL;
    *options = (struct deltabox_options){name, option_value(call, "workspace"), 0, *text,
                                         option_value(call, "config")};
    const char *limit = option_value(call, "store-limit");
    return limit ? parse_size(limit, &options->store_limit) : 0;
}

static int unset(json_t *policy, const char *key)
{
    json_t *given = json_object_get(policy, key);
    if (given && !json_is_null(given))
        return fail(-EINVAL, "%.80s is both given and taken away", key);
    return json_object_set_new(policy, key, json_null()) < 0
               ? fail(-EINVAL, "a policy must be UTF-8 text")
               : 0;
}

int fork_with_options(const struct invocation *call, size_t count, deltabox **forks)
{
    static const char *const ways_out[] = {"allow", "secret", "ssh_agent"};
    struct deltabox_options options;
    auto_free char *text = NULL;
    json_auto_t *policy = NULL;
    TRY(policy_from_options(call, &policy));
    vec_each(key, option_values(call, "unset"))
        TRY(unset(policy, *key));
    for (size_t i = 0; option_value(call, "offline") && i < COUNT(ways_out); i++)
        TRY(unset(policy, ways_out[i]));
    TRY(read_options(call, option_value(call, "name"), policy, &options, &text));
    return deltabox_fork_with(call->sandbox, call->operands.at[1], count, &options, forks);
}

int make_sandbox(const struct invocation *call, const char *name, const json_t *policy, int archive,
                 deltabox **sandbox)
{
    struct deltabox_options options;
    auto_free char *text = NULL;
    TRY(read_options(call, name, policy, &options, &text));
    int result = archive < 0 ? deltabox_create(&options, sandbox)
                             : deltabox_import(&options, archive, sandbox);
    progress_end();
    return result;
}

static void draw_value(const char *key, const json_t *value)
{
    auto_free char *text = json_is_string(value) ? printable(json_string_value(value))
                           : json_is_number(value)
                               ? format_string("%.15g", json_number_value(value))
                               : copy_string(json_is_true(value) ? "true" : "false");
    printf("%-13s%s\n", key, text);
}

static void draw_members(const char *key, json_t *object)
{
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value) {
        json_auto_t *both = json_is_string(value)
                                ? json_sprintf("%s=%s", name, json_string_value(value))
                                : json_sprintf("%s=%.15g", name, json_number_value(value));
        draw_value(key, both);
    }
}

void draw_fields(json_t *object)
{
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        if (json_is_object(value))
            draw_members(key, value);
        else if (!json_is_array(value) && !json_is_null(value))
            draw_value(key, value);
        for (size_t i = 0; i < json_array_size(value); i++)
            draw_value(key, json_array_get(value, i));
    }
}

int run_policy(const struct invocation *call)
{
    json_auto_t *change = NULL;
    auto_free char *text = NULL;
    TRY(policy_from_options(call, &change));
    if (!take_option(option_values(call, "deny"), "deny", POLICY_HOSTS, change))
        return fail(-EINVAL, "a policy must be UTF-8 text");
    vec_each(key, option_values(call, "unlabel"))
        if (json_object_set_new(labels_in(change), *key, json_null()) < 0)
            return fail(-EINVAL, "a label must be UTF-8 text");
    auto_free char *given = must(json_dumps(change, 0));
    TRY(deltabox_policy(call->sandbox, given, &text));
    json_auto_t *policy = json_loads(text, 0, NULL);
    if (call->json)
        puts(text);
    else if (!json_object_size(change))
        draw_fields(policy);
    return 0;
}
