/* Claude Code edits files in its own process, so it runs inside. Its key or login stays outside as
 * a secret, and the copies of its settings have placeholders. Its state lies in the directory that
 * no rollback touches. */
#include "agent/claude_settings.h"
#include "agent/launch.h"
#include "agent/provide.h"
#include "agent/stand_in.h"
#include "base/fields.h"
#include "base/home.h"
#include "base/io.h"
#include "base/secret.h"
#include "base/text.h"

#define HOOK PROGRAM_INSIDE " hook claude"
#define BASE_URL "ANTHROPIC_BASE_URL"
#define SHELL_VARIABLE "CLAUDE_CODE_SHELL"
#define STATE_FILE ".claude.json"
#define CONSOLE_KEY "CLAUDE_CONSOLE_API_KEY" /* our name for the one that /login stores */
#define NEVER_MS 4102444800000

static const char *const shared[] = {
    "CLAUDE.md",     "agents",  "commands", "hooks", "keybindings.json",
    "output-styles", "plugins", "rules",    "skills"};

/* Read on the host before the sandbox is made, and written into it and its forks. */
static struct {
    struct claude_settings settings;
    char *home;
    json_t *state, *login;
    string_list hosts; /* that get its key */
    bool has_key;
} claude;

static void show_and_hide(json_t *policy, const char *above)
{
    static const char *const private[] = {CLAUDE_LOGIN_FILE, "settings.json", "backups"};
    auto_free char *state = format_string("%s/" STATE_FILE, above);
    policy_add(policy, "hide", state);
    for (size_t i = 0; i < COUNT(private); i++) {
        auto_free char *path = format_string("%s/%s", claude.home, private[i]);
        policy_add(policy, "hide", path);
    }
    for (size_t i = 0; i < COUNT(shared); i++) {
        auto_free char *path = format_string("%s/%s", claude.home, shared[i]);
        if (access(path, F_OK) == 0)
            policy_add(policy, "ro", path);
    }
}

/* A workspace is not trusted to say where the key goes. */
static int check_project_url(void)
{
    static const char *const names[] = {"settings.json", "settings.local.json"};
    for (size_t i = 0; i < COUNT(names); i++) {
        json_auto_t *project = NULL;
        if (claude_read_json(".claude", names[i], &project) == 0 &&
            *field_text(json_object_get(project, "env"), BASE_URL))
            return fail(-EPERM,
                        "the project's .claude/%s sets " BASE_URL
                        ", which would get your key; if you trust it, set that variable yourself",
                        names[i]);
    }
    return 0;
}

static int find_hosts(json_t *policy)
{
    const char *url = claude_variable(&claude.settings, BASE_URL);
    if (!url) {
        policy_add(policy, "allow", "@anthropic");
        vec_push(&claude.hosts, copy_string("api.anthropic.com:443"));
        vec_push(&claude.hosts, copy_string("mcp-proxy.anthropic.com:443"));
        return check_project_url();
    }
    bool is_tls = strncasecmp(url, "https://", 8) == 0;
    const char *start = is_tls ? url + 8 : strncasecmp(url, "http://", 7) == 0 ? url + 7 : "";
    auto_free char *host = must(strndup(start, strcspn(start, "/?#")));
    if (!*host || strchr(host, '@'))
        return fail(-EINVAL, BASE_URL " must be of the form http[s]://HOST[:PORT][/PATH]");
    bool has_port = strchr(host, ':') && host[strlen(host) - 1] != ']';
    vec_push(&claude.hosts, format_string("%s%s", host, has_port ? "" : is_tls ? ":443" : ":80"));
    policy_add(policy, "allow", claude.hosts.at[0]);
    json_object_set_new(json_object_get(claude.settings.pinned, "env"), BASE_URL, json_string(url));
    return 0;
}

static void add_secret(json_t *policy, const char *name, const char *value)
{
    vec_each(host, &claude.hosts) {
        auto_free char *rule = format_string("%s@%s", name, *host);
        policy_add(policy, "secret", rule);
    }
    auto_free char *setting = value ? format_string("%s=%s", name, value) : NULL;
    if (setting)
        policy_add(policy, "env", setting);
    claude.has_key = true;
}

static json_t *placeholder_json(const char *name)
{
    auto_free char *placeholder = secret_placeholder(name);
    return json_string(placeholder);
}

static const char *tail_of(const char *key)
{
    enum { KEPT = 20 };
    return key + (strlen(key) > KEPT ? strlen(key) - KEPT : 0);
}

/* It remembers the user's answer for a key by the key's last characters. */
static void carry_answer(json_t *answers, const char *name, const char *key)
{
    static const char *const kinds[] = {"approved", "rejected"};
    auto_free char *placeholder = secret_placeholder(name);
    for (size_t i = 0; i < COUNT(kinds); i++) {
        auto_strings string_list tails = {0};
        field_list(json_object_get(claude.state, "customApiKeyResponses"), kinds[i], &tails);
        if (string_list_has(&tails, tail_of(key)))
            policy_add(answers, kinds[i], tail_of(placeholder));
    }
}

/* Local servers want any key, and are given a word such as their own name. To blot that out would
 * damage the model's name and its answers. */
static bool is_dummy(const char *key)
{
    enum { WORD_MAX = 11 };
    return strlen(key) <= WORD_MAX && !key[strspn(key, "abcdefghijklmnopqrstuvwxyz")];
}

static void withhold_keys(json_t *policy)
{
    static const char *const names[] = {"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN",
                                        CLAUDE_LOGIN_VARIABLE};
    json_t *answers = json_pack("{s[] s[]}", "approved", "rejected");
    for (size_t i = 0; i < COUNT(names); i++) {
        const char *key = claude_variable(&claude.settings, names[i]);
        if (!key)
            continue;
        if (is_dummy(key)) {
            policy_add(policy, "env", SHORT_TEXT("%s=%s", names[i], key));
            continue;
        }
        add_secret(policy, names[i], key);
        carry_answer(answers, names[i], key);
        json_object_del(json_object_get(claude.settings.pinned, "env"), names[i]);
        json_object_del(json_object_get(claude.settings.user, "env"), names[i]);
    }
    const char *key = field_text(claude.state, "primaryApiKey");
    if (*key) {
        add_secret(policy, CONSOLE_KEY, key);
        carry_answer(answers, CONSOLE_KEY, key);
        json_object_set_new(claude.state, "primaryApiKey", placeholder_json(CONSOLE_KEY));
    }
    json_object_set_new(claude.state, "customApiKeyResponses", answers);
}

/* Inside, it never expires and cannot be renewed. */
static int withhold_login(json_t *policy)
{
    static const char *const harmless[] = {"scopes", "subscriptionType", "rateLimitTier"};
    json_auto_t *file = NULL;
    TRY(claude_read_json(claude.home, CLAUDE_LOGIN_FILE, &file));
    const json_t *own = json_object_get(file, "claudeAiOauth");
    if (!*field_text(own, "accessToken"))
        return 0;
    json_t *login = json_pack("{so sn sI}", "accessToken", placeholder_json(CLAUDE_LOGIN_VARIABLE),
                              "refreshToken", "expiresAt", (json_int_t)NEVER_MS);
    for (size_t i = 0; i < COUNT(harmless); i++)
        json_object_set(login, harmless[i], json_object_get(own, harmless[i]));
    claude.login = json_pack("{so}", "claudeAiOauth", login);
    auto_free char *dir = realpath(claude.home, NULL);
    add_secret(policy, CLAUDE_LOGIN_VARIABLE, NULL);
    return json_object_set_new(policy, "claude_login", json_string(dir)) < 0
               ? fail(-EINVAL, "the path of Claude Code's directory is not UTF-8 text")
               : 0;
}

static int check_is_new(const string_list *command)
{
    static const char *const flags[] = {"-c", "--continue", "-r", "--resume", NULL};
    for (size_t i = 1; i < command->count && strcmp(command->at[i], "--") != 0; i++)
        if (is_among(command->at[i], flags) || strncmp(command->at[i], "--resume=", 9) == 0)
            return fail(-EINVAL,
                        "a new sandbox has no conversation for claude %.20s; `deltabox "
                        "resume` goes on with the last one, among its own files",
                        command->at[i]);
    return 0;
}

static int widen(struct launch *launch, json_t *policy)
{
    TRY(launch->is_resumed ? 0 : check_is_new(launch->given));
    auto_free char *above = agent_home("CLAUDE_CONFIG_DIR", "");
    claude.home = agent_home("CLAUDE_CONFIG_DIR", ".claude");
    TRY(claude_settings_read(&claude.settings, claude.home, launch->given, policy));
    launch->given = &claude.settings.arguments;
    TRY(claude_read_json(above, STATE_FILE, &claude.state));
    TRY(find_hosts(policy));
    if (!claude_variable(&claude.settings, CLAUDE_LOGIN_VARIABLE))
        TRY(withhold_login(policy));
    withhold_keys(policy);
    /* Its welcome tries Anthropic's own hosts, and exits if it cannot reach them. */
    if (claude.has_key || claude_variable(&claude.settings, BASE_URL))
        json_object_set_new(claude.state, "hasCompletedOnboarding", json_true());
    else
        notify("claude has no key or login. One that you give it inside can be read by its "
               "commands; to avoid that, log in outside first");
    show_and_hide(policy, above);
    return 0;
}

static int write_json(int dir, const char *name, const json_t *object)
{
    auto_free char *text = json_dumps(object, JSON_INDENT(2));
    return text ? replace_file(dir, name, text, strlen(text), 0600) : 0;
}

/* It writes some of the user's answers into its copy of the settings, which is untrusted. */
static void keep_answers(int dir)
{
    enum { SETTINGS_MAX = 1 << 20 };
    struct stat status;
    auto_vec buffer text = {0};
    auto_fd int fd = open_at(dir, "settings.json", O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        status.st_size > SETTINGS_MAX || read_whole(fd, &text) < 0)
        return;
    json_auto_t *earlier = json_loadb(text.at, text.count, 0, NULL);
    json_object_update_missing(claude.settings.user, earlier);
}

static int mirror_home(int sandbox_dir)
{
    auto_fd int dir = make_dir(sandbox_dir, SANDBOX_KEPT "/claude");
    TRY(dir);
    /* Only what an entry leads to is shown inside. */
    for (size_t i = 0; i < COUNT(shared); i++) {
        auto_free char *path = format_string("%s/%s", claude.home, shared[i]);
        auto_free char *real = realpath(path, NULL);
        if (real && symlinkat(real, dir, shared[i]) < 0 && errno != EEXIST)
            return fail_errno("link %s", path);
    }
    keep_answers(dir);
    TRY(write_json(dir, "settings.json", claude.settings.user));
    TRY(write_json(dir, CLAUDE_LOGIN_FILE, claude.login));
    /* It has the user's answers, as on trusting the folder. */
    bool has_state = faccessat(dir, STATE_FILE, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    return has_state ? 0 : write_json(dir, STATE_FILE, claude.state);
}

/* Only its Bash tool uses this shell; hooks and MCP servers do not. It goes by the name. */
static int provide_shell(struct launch *launch, int sandbox_dir)
{
    static const char script[] =
        "#!/bin/sh\nexport SHELL=\"$DELTABOX_SHELL\"\n[ -x \"$SHELL\" ] || SHELL=${0##*/}\n"
        "exec " PROGRAM_INSIDE " " STAND_IN_VERB " -- \"$SHELL\" \"$@\"\n";
    const char *own = claude_variable(&claude.settings, SHELL_VARIABLE);
    own = own ? own : getenv("SHELL");
    own = own && (strstr(own, "bash") || strstr(own, "zsh")) ? own : "/bin/bash";
    const char *name = strstr(own, "bash") ? "bash" : "zsh";
    auto_fd int kept = open_dir(sandbox_dir, SANDBOX_KEPT);
    TRY(kept);
    launch_set(launch, "DELTABOX_SHELL", own);
    const char *path = SHORT_TEXT(KEPT_INSIDE "/%s", name);
    launch_set(launch, SHELL_VARIABLE, path);
    json_object_set_new(json_object_get(claude.settings.pinned, "env"), SHELL_VARIABLE,
                        json_string(path));
    return replace_file(kept, name, script, strlen(script), 0755);
}

static void add_hook(json_t *hooks, const char *event, const char *command)
{
    json_object_set_new(
        hooks, event, json_pack("[{s[{ss ss}]}]", "hooks", "type", "command", "command", command));
}

/* Only the exit code 2 keeps a call from running. */
static void add_settings(struct launch *launch)
{
    json_t *hooks = json_object(), *value;
    const char *name;
    /* Some are read before the settings are, and a policy file or an image may have set them. */
    json_object_foreach(json_object_get(claude.settings.pinned, "env"), name, value)
        if (!*json_string_value(value))
            launch_set(launch, name, "");
    add_hook(hooks, "PreToolUse", HOOK " || exit 2");
    add_hook(hooks, "UserPromptSubmit", "exec " HOOK);
    add_hook(hooks, "Stop", HOOK " || true");
    if (launch->check) {
        add_hook(hooks, "PostToolUse", "exec " HOOK);
        add_hook(hooks, "PostToolUseFailure", "exec " HOOK);
    }
    json_object_set_new(claude.settings.pinned, "hooks", hooks);
    auto_free char *text = must(json_dumps(claude.settings.pinned, JSON_COMPACT));
    auto_free char *argument = format_string("--settings=%s", text);
    launch_add(launch, argument);
}

static int prepare(struct launch *launch, const deltabox *sandbox, int sandbox_dir)
{
    (void)sandbox;
    TRY(mirror_home(sandbox_dir));
    launch_set(launch, "CLAUDE_CONFIG_DIR", KEPT_INSIDE "/claude");
    launch_set(launch, "CLAUDE_CODE_TMPDIR", KEPT_INSIDE);
    launch_set(launch, "DISABLE_AUTOUPDATER", "1");
    launch_set(launch, "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1");
    launch_set(launch, "IS_SANDBOX", "1"); /* or it will not skip permissions as uid 0 */
    if (launch->has_stand_ins)
        TRY(provide_shell(launch, sandbox_dir));
    add_settings(launch);
    launch_add(launch, "--mcp-config={\"mcpServers\":{\"deltabox\":{\"command\":\"" PROGRAM_INSIDE
                       "\",\"args\":[\"mcp\"]}}}");
    return 0;
}

static const char *const lasting_flags[] = {"--dangerously-skip-permissions",
                                            "--permission-mode=",
                                            "--model=",
                                            "--effort=",
                                            "--settings=",
                                            "--setting-sources=",
                                            "--restricted",
                                            NULL};

/* The last is allowed wherever it is the API's host. */
static const char *const spare_hosts[] = {"http-intake.logs.*datadoghq.com*",
                                          "*.ingest.*sentry.io*", "api.anthropic.com*", NULL};

const struct agent_kind claude_kind = {.name = "claude",
                                       .has_hooks = true,
                                       .resumption = "--resume",
                                       .lasting_flags = lasting_flags,
                                       .spare_hosts = spare_hosts,
                                       .widen = widen,
                                       .prepare = prepare};
