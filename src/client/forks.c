/* Forks, which may have a policy, a lease and a name of their own. */
#include "base/fields.h"
#include "base/home.h"
#include "base/io.h"
#include "client/handle.h"
#include "client/policy.h"
#include "client/revision.h"
#include "client/secrets.h"

static int check_options(const struct deltabox_options *options)
{
    if (options->workspace)
        return fail(-ENOTSUP, "a fork cannot have a workspace of its own");
    return options->name ? sandbox_name_check(options->name) : 0;
}

/* What a fork sees of the host is its parent's, so the ssh-agent brings no files with it. */
static int add_secrets(const deltabox *sandbox, struct message *request)
{
    json_t *policy = json_object_get(request->body, "policy");
    if (!json_object_get(policy, "secret"))
        secrets_conceal_settings(sandbox, policy);
    if (!field_lists_any(policy, "secret") && !field_flag(policy, "ssh_agent"))
        return 0;
    TRY(secrets_attach(request));
    json_object_del(policy, "ro");
    return json_object_set_new(request->body, "has_values", json_boolean(request->fd_count));
}

static int add_options(const deltabox *sandbox, const struct deltabox_options *options,
                       struct message *request)
{
    json_auto_t *policy = json_object();
    json_auto_t *extended = json_object();
    TRY(check_options(options));
    TRY(policy_for_fork(options->policy, options->config, policy, extended));
    if (json_object_del(policy, "template") == 0 && !is_saved_template(sandbox->name))
        return fail(-ENOTSUP, "bad policy: template: it cannot differ in a fork");
    json_object_update_new(request->body, json_pack("{ss* sI so sO sO}", "name", options->name,
                                                    "store_limit", (json_int_t)options->store_limit,
                                                    "lease", policy_take_lease(policy), "policy",
                                                    policy, "extended", extended));
    return add_secrets(sandbox, request);
}

int deltabox_fork_with(deltabox *sandbox, const char *checkpoint, size_t count,
                       const struct deltabox_options *options, deltabox **forks)
{
    json_t *body = json_pack("{ss sI sb}", "verb", "fork", "count", (json_int_t)count, "expires",
                             sandbox->is_served);
    auto_message struct message request = {.body = with_text(body, "checkpoint", checkpoint)};
    auto_message struct message reply = {0};
    if (options && request.body)
        TRY(add_options(sandbox, options, &request));
    TRY(policy_exchange(sandbox, &request, &reply));
    const json_t *names = json_object_get(reply.body, "names");
    if (json_array_size(names) != count)
        return fail(-EBADMSG, "the reply is malformed");
    for (size_t i = 0; i < count; i++)
        forks[i] = handle_new(sandbox->store, json_string_value(json_array_get(names, i)));
    return 0;
}

int deltabox_fork(deltabox *sandbox, const char *checkpoint, size_t count, deltabox **forks)
{
    return deltabox_fork_with(sandbox, checkpoint, count, NULL, forks);
}
