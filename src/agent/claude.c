/* Claude Code edits files in its own process, so it runs inside, with a copy of its login. Its
 * state lies in the directory that no rollback touches. */
#include "agent/launch.h"
#include "base/home.h"
#include "base/io.h"

#define HOOK                                                                                       \
    "[{\"hooks\":[{\"type\":\"command\",\"command\":\"exec " PROGRAM_INSIDE " hook claude\"}]}]"
#define BEFORE "--settings={\"hooks\":{\"PreToolUse\":" HOOK ",\"UserPromptSubmit\":" HOOK
#define AFTER ",\"PostToolUse\":" HOOK ",\"PostToolUseFailure\":" HOOK

static int widen(struct launch *launch, json_t *policy)
{
    (void)launch;
    const char *url = getenv("ANTHROPIC_BASE_URL"), *start = url ? strstr(url, "://") : NULL;
    auto_free char *host = start ? must(strndup(start + 3, strcspn(start + 3, "/?"))) : NULL;
    policy_add(policy, "allow", host ? host : "@anthropic");
    return 0;
}

static int copy_if_there(const char *from, const char *name, int dir)
{
    auto_free char *path = format_string("%s/%s", from, name);
    auto_vec buffer content = {0};
    int result = read_file(AT_FDCWD, path, &content);
    return result == -ENOENT ? 0
           : result < 0      ? result
                             : replace_file(dir, name, content.at, content.count, 0600);
}

static int mirror_home(int sandbox_dir)
{
    static const char *const shared[] = {"CLAUDE.md", "agents", "commands", "hooks",
                                         "plugins",   "rules",  "skills",   NULL};
    auto_free char *home = agent_home("CLAUDE_CONFIG_DIR", ".claude");
    auto_free char *above = agent_home("CLAUDE_CONFIG_DIR", "");
    auto_fd int dir = make_dir(sandbox_dir, SANDBOX_KEPT "/claude");
    TRY(dir);
    link_entries(home, shared, dir);
    TRY(copy_if_there(home, "settings.json", dir));
    TRY(copy_if_there(home, ".credentials.json", dir));
    return copy_if_there(above, ".claude.json", dir);
}

static int prepare(struct launch *launch, const deltabox *sandbox, int sandbox_dir)
{
    static const char *const login[] = {"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN",
                                        "CLAUDE_CODE_OAUTH_TOKEN"};
    (void)sandbox;
    TRY(mirror_home(sandbox_dir));
    for (size_t i = 0; i < COUNT(login); i++)
        if (getenv(login[i]))
            launch_set(launch, login[i], getenv(login[i]));
    launch_set(launch, "CLAUDE_CONFIG_DIR", KEPT_INSIDE "/claude");
    launch_set(launch, "CLAUDE_CODE_TMPDIR", KEPT_INSIDE);
    launch_set(launch, "DISABLE_AUTOUPDATER", "1");
    launch_set(launch, "IS_SANDBOX", "1"); /* or it will not skip permissions as uid 0 */
    launch_add(launch, launch->check ? BEFORE AFTER "}}" : BEFORE "}}");
    launch_add(launch, "--mcp-config={\"mcpServers\":{\"deltabox\":{\"command\":\"" PROGRAM_INSIDE
                       "\",\"args\":[\"mcp\"]}}}");
    return 0;
}

const struct agent_kind claude_kind = {
    .name = "claude", .has_hooks = true, .widen = widen, .prepare = prepare};
