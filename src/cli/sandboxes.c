/* create, rm and daemon. */
#include "base/io.h"
#include "cli/policy.h"
#include "cli/review.h"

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

int run_rm(const struct invocation *call)
{
    json_auto_t *removed = json_array();
    vec_each(name, &call->operands) {
        tell_of_work(*name);
        if (deltabox_remove(*name) < 0)
            fprintf(stderr, "deltabox: %s\n", deltabox_error());
        else
            json_array_append_new(removed, json_string(*name));
    }
    if (call->json)
        print_json(json_pack("{sO}", "removed", removed));
    return json_array_size(removed) != call->operands.count;
}

int run_daemon(const struct invocation *call)
{
    bool stop = strcmp(call->operands.at[0], "stop") == 0;
    if (!stop && strcmp(call->operands.at[0], "status") != 0)
        return fail(-EINVAL, "usage: deltabox daemon status|stop");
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
