#include "cli/policy.h"

#include "base/fields.h"
#include "base/io.h"
#include "cli/terminal.h"

int policy_from_options(const struct invocation *call, json_t **policy)
{
    static const char *const lists[] = {"allow", "publish", "ro", "hide", "env", "secret"};
    static const char *const singles[] = {"proxy", "user", "memory",  "cpus",
                                          "pids",  "disk", "timeout", "image"};
    bool is_text = true;
    *policy = json_object();
    for (size_t i = 0; i < COUNT(lists); i++) {
        json_auto_t *list = json_array();
        vec_each(value, option_values(call, lists[i]))
            is_text &= json_array_append_new(list, json_string(*value)) == 0;
        if (json_array_size(list))
            json_object_set(*policy, lists[i], list);
    }
    for (size_t i = 0; i < COUNT(singles); i++)
        if (option_value(call, singles[i]))
            is_text &= json_object_set_new(*policy, singles[i],
                                           json_string(option_value(call, singles[i]))) == 0;
    if (option_value(call, "landlock"))
        json_object_set_new(*policy, "landlock", json_true());
    if (option_value(call, "ssh-agent"))
        json_object_set_new(*policy, "ssh_agent", json_true());
    return is_text ? 0 : fail(-EINVAL, "a policy must be UTF-8 text");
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
