/* create, info, renew, rm and daemon. */
#include "base/fields.h"
#include "base/home.h"
#include "base/io.h"
#include "cli/policy.h"
#include "cli/review.h"
#include "client/handle.h"

int create_and_print(const struct invocation *call, const char *name, int archive)
{
    deltabox *sandbox = NULL;
    json_auto_t *policy = NULL;
    TRY(policy_from_options(call, &policy));
    TRY(make_sandbox(call, name, policy, archive, &sandbox));
    print_result(call, "name", deltabox_name(sandbox));
    deltabox_close(sandbox);
    return 0;
}

int run_create(const struct invocation *call)
{
    return create_and_print(call, call->operands.at[0], -1);
}

/* It does not connect, since that would resume a sandbox that is stopped. */
int run_info(const struct invocation *call)
{
    auto_free char *store = NULL;
    auto_free char *text = NULL;
    TRY(sandbox_name_check(call->operands.at[0]));
    TRY(home_find(&store));
    auto_handle deltabox *sandbox = handle_new(store, call->operands.at[0]);
    TRY(deltabox_info(sandbox, &text));
    json_auto_t *row = json_loads(text, 0, NULL);
    if (call->json)
        puts(text);
    else
        draw_fields(row);
    return 0;
}

int run_renew(const struct invocation *call)
{
    const char *given = option_value(call, "ttl");
    double ttl = given ? 0 : -1;
    if (given && strcmp(given, "0") != 0)
        TRY(parse_duration(given, &ttl));
    TRY(deltabox_renew(call->sandbox, ttl));
    return call->json ? print_json(json_object()) : 0;
}

static int find_listed(const struct invocation *call, string_list *names)
{
    auto_free char *text = NULL;
    TRY(list_by_labels(call, &text));
    json_auto_t *list = json_loads(text, 0, NULL);
    for (size_t i = 0; i < json_array_size(list); i++)
        vec_push(names, copy_string(field_text(json_array_get(list, i), "name")));
    return 0;
}

/* One of a list may end by itself meanwhile. */
int run_rm(const struct invocation *call)
{
    auto_strings string_list listed = {0};
    bool is_named = call->operands.count, has_failed = false;
    if (is_named + !!option_value(call, "all") + !!option_value(call, "label") != 1)
        return refuse_usage(call, "NAME... | --all | --label K=V");
    if (!is_named)
        TRY(find_listed(call, &listed));
    json_auto_t *removed = json_array();
    vec_each(name, is_named ? &call->operands : &listed) {
        tell_of_work(*name);
        int result = deltabox_remove(*name);
        if (result == 0)
            json_array_append_new(removed, json_string(*name));
        if (result < 0 && (is_named || result != -ENOENT)) {
            fprintf(stderr, "deltabox: %s\n", deltabox_error());
            has_failed = true;
        }
    }
    if (call->json)
        print_json(json_pack("{sO}", "removed", removed));
    return has_failed;
}

int run_daemon(const struct invocation *call)
{
    bool stop = strcmp(call->operands.at[0], "stop") == 0;
    if (!stop && strcmp(call->operands.at[0], "status") != 0)
        return refuse_usage(call, "status|stop");
    if (stop)
        TRY(deltabox_daemon_stop());
    auto_free char *text = NULL;
    TRY(deltabox_daemon_status(&text));
    json_auto_t *status = json_loads(text, 0, NULL);
    const char *store;
    int pid;
    if (call->json)
        puts(text);
    else if (json_unpack(status, "{si ss}", "pid", &pid, "store", &store) == 0)
        printf("running as pid %d for %s\n", pid, store);
    else if (!stop)
        puts("not running");
    return 0;
}
