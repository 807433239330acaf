#include "cli/policy.h"

#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/terminal.h"

/* Returns false if a value is not UTF-8. */
static bool take_option(const string_list *values, const char *key, enum policy_kind kind,
                        json_t *policy)
{
    if (!values->count)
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
    return 0;
}

int make_sandbox(const struct invocation *call, const char *name, const json_t *policy, int archive,
                 deltabox **sandbox)
{
    auto_free char *text = json_object_size(policy) ? json_dumps(policy, 0) : NULL;
    struct deltabox_options options = {name, option_value(call, "workspace"), 0, text,
                                       option_value(call, "config")};
    if (option_value(call, "store-limit"))
        TRY(parse_size(option_value(call, "store-limit"), &options.store_limit));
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

static void draw_policy(json_t *policy)
{
    const char *key;
    json_t *value;
    json_object_foreach(policy, key, value) {
        if (!json_is_array(value))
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
    auto_free char *given = must(json_dumps(change, 0));
    TRY(deltabox_policy(call->sandbox, given, &text));
    json_auto_t *policy = json_loads(text, 0, NULL);
    if (call->json)
        puts(text);
    else if (!json_object_size(change))
        draw_policy(policy);
    return 0;
}
