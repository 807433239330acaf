/* mcp and hook: the verbs that an agent runs. */
#include "agent/codex_server.h"
#include "agent/control_socket.h"
#include "agent/hook.h"
#include "agent/launch.h"
#include "agent/mcp.h"
#include "base/io.h"
#include "cli/policy.h"

static const char *option_or_variable(const struct invocation *call, const char *option,
                                      const char *variable)
{
    return option_value(call, option) ? option_value(call, option) : getenv(variable);
}

static int open_sandbox(const void *context, deltabox **sandbox)
{
    const struct invocation *call = context;
    const char *name = option_or_variable(call, "sandbox", ENV_SANDBOX);
    json_auto_t *policy = NULL;
    TRY(policy_from_options(call, &policy));
    int found = name ? deltabox_connect(name, sandbox) : -ENOENT;
    if (found == 0 && (json_object_size(policy) || option_value(call, "config")))
        fprintf(stderr, "deltabox: \"%s\" exists, and keeps the policy that it was made with\n",
                name);
    return found == -ENOENT ? make_sandbox(call, name, policy, -1, sandbox) : found;
}

int run_mcp(const struct invocation *call)
{
    if (getenv(ENV_CONTROL_DIR))
        return control_socket_call(CONTROL_MCP);
    scoped(toolbox_free) struct toolbox tools = toolbox_new(NULL);
    tools.open = open_sandbox;
    tools.context = call;
    tools.may_commit = option_value(call, "allow-commit");
    int result = mcp_serve(&tools, STDIN_FILENO, STDOUT_FILENO);
    if (tools.own)
        fprintf(stderr, "deltabox: \"%s\" is kept\n", tools.own->name);
    deltabox_close(tools.own);
    return result;
}

int run_hook(const struct invocation *call)
{
    const char *agent = call->operands.at[0],
               *name = option_or_variable(call, "sandbox", ENV_SANDBOX);
    bool is_codex = strcmp(agent, codex_kind.name) == 0;
    bool is_server = strcmp(agent, CODEX_SERVER) == 0;
    if (!is_codex && !is_server && strcmp(agent, claude_kind.name) != 0)
        return fail(-EINVAL, "usage: deltabox hook codex|claude");
    if (getenv(ENV_CONTROL_DIR))
        return control_socket_call(CONTROL_HOOK);
    if (!name)
        return fail(-EINVAL, "a hook needs --sandbox or $" ENV_SANDBOX);
    struct hook hook = {.check = option_or_variable(call, "check", ENV_CHECK),
                        .must_be_remote = is_codex && getenv(ENV_PROGRAM)};
    TRY(deltabox_connect(name, &hook.sandbox));
    int result =
        is_server ? codex_server_run(hook.sandbox) : hook_serve(&hook, STDIN_FILENO, STDOUT_FILENO);
    deltabox_close(hook.sandbox);
    return result;
}
