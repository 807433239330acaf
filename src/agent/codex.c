/* Codex stays outside with its login, and sends commands and patches to its exec-server inside.
 * Only a file in its home can ask for that, so it gets a home in the store, which mirrors the
 * user's.
 *
 * Three guards hold whatever its flags and settings are. Without that file it has no place to run a
 * command at all. It can start no other program on the host (exec_guard.h). And a step that no hook
 * has seen gets its checkpoint on the way in (codex_server.h). */
#include <stdio.h>

#include "agent/codex_flags.h"
#include "agent/codex_server.h"
#include "agent/control_socket.h"
#include "agent/exec_guard.h"
#include "agent/launch.h"
#include "agent/provide.h"
#include "base/home.h"
#include "base/io.h"
#include "base/text.h"
#include "fs/tree/paths.h"
#include "store/hash.h"

enum { MINOR_NEEDED = 177 };

#define SERVER_COMMAND "exec \"$" ENV_PROGRAM "\" hook " CODEX_SERVER
#define HOOK_COMMAND "exec \"$" ENV_PROGRAM "\" hook codex"

static const char environments[] = "default = 'deltabox'\ninclude_local = false\n"
                                   "[[environments]]\nid = 'deltabox'\nprogram = '/bin/sh'\n"
                                   "args = ['-c', '" SERVER_COMMAND "']\n";

/* Codex skips a hook unless it has the SHA-256 of its definition as sorted, compact JSON:
 * {"event_name":KEY,"hooks":[{"async":false,"command":COMMAND,"timeout":600,"type":"command"}]} */
#define HOOK "[{hooks=[{type='command',command='" HOOK_COMMAND "'}]}]"
#define TRUST(key, hash)                                                                           \
    "'/<session-flags>/config.toml:" key ":0:0'={enabled=true,trusted_hash='sha256:" hash "'}"
// clang-format off
static const char trust[] = "hooks.state={"
    TRUST("pre_tool_use", "78a22fbd4b0a106d04cc10c3ceeca96e601a390310de0a14989fc29e8f7781e5") ","
    TRUST("post_tool_use", "5899e7292d8182882c4564d19f30604f5a19d3b2954b90d90e327285883e4666") ","
    TRUST("user_prompt_submit", "2ba7be726af07635826ed49ba260aa066507dfdb9dd5ec302c9b82beab53a4a0") ","
    TRUST("stop", "ea643d2948850e5a4a9c9dac1226040ca9dd15c8d88a3198b93c568aac8ba9b1") "}";
// clang-format on

/* One that ignored the environment would run its commands on the host. */
static int check_version(const struct launch *launch)
{
    char line[128] = "", *end;
    setenv(ENV_CODEX, launch->program, true);
    /* Even this makes a directory in its home. */
    FILE *output = popen("CODEX_HOME=/proc \"$" ENV_CODEX "\" --version 2>/dev/null", "re");
    const char *number = output && fgets(line, sizeof line, output) ? strchr(line, ' ') : NULL;
    if (output)
        pclose(output);
    if (number && (strtol(number, &end, 10) > 0 ||
                   (*end == '.' && strtol(end + 1, NULL, 10) >= MINOR_NEEDED)))
        return 0;
    return fail(-ENOTSUP, "deltabox needs Codex 0.%d or newer, and `codex --version` says \"%.*s\"",
                MINOR_NEEDED, (int)strcspn(line, "\n"), line);
}

static int widen(struct launch *launch, json_t *policy)
{
    static const char *const secret[] = {"auth.json", ".credentials.json", ".env", "config.toml",
                                         "shell_snapshots"};
    auto_free char *home = agent_home("CODEX_HOME", ".codex");
    for (size_t i = 0; i < COUNT(secret); i++) {
        auto_free char *path = format_string("%s/%s", home, secret[i]);
        policy_add(policy, "hide", path);
    }
    TRY(codex_check_arguments(launch->given));
    if (!launch->is_resumed &&
        (string_list_has(launch->given, "resume") || string_list_has(launch->given, "fork")))
        notify("this is a new sandbox, without the files of an earlier conversation; `deltabox "
               "resume` goes on with both");
    return check_version(launch);
}

/* What Codex writes to the copy stays until the user changes the original. A hook's trust is tied
 * to the path of the file that defines it. */
static int mirror_config(const char *users, const char *ours, int dir)
{
    struct stat original, copy;
    auto_free char *path = format_string("%s/config.toml", users);
    auto_free char *key = format_string("[hooks.state.\"%s/", users);
    auto_free char *new_key = format_string("[hooks.state.\"%s/", ours);
    auto_vec buffer text = {0};
    auto_vec buffer changed = {0};
    if (stat(path, &original) < 0 ||
        (fstatat(dir, "config.toml", &copy, 0) == 0 && copy.st_mtime > original.st_ctime))
        return 0;
    TRY(read_file(AT_FDCWD, path, &text));
    const char *rest = text.at;
    for (const char *found; (found = strstr(rest, key)); rest = found + strlen(key)) {
        buffer_add(&changed, rest, (size_t)(found - rest));
        buffer_add(&changed, new_key, strlen(new_key));
    }
    buffer_add(&changed, rest, strlen(rest));
    return replace_file(dir, "config.toml", changed.at, changed.count, 0600);
}

static int mirror_home(const char *users, const char *ours)
{
    static const char *const shared[] = {"auth.json",
                                         ".credentials.json",
                                         ".env",
                                         "AGENTS.md",
                                         "AGENTS.override.md",
                                         "hooks.json",
                                         "agents",
                                         "plugins",
                                         "prompts",
                                         "rules",
                                         "skills",
                                         NULL};
    auto_fd int dir = make_dir(AT_FDCWD, ours);
    auto_fd int original = open_dir(AT_FDCWD, users);
    auto_strings string_list names = {0};
    TRY(dir);
    link_entries(users, shared, dir);
    if (original >= 0)
        TRY(list_dir(original, &names));
    vec_each(name, &names)
        if (strstr(*name, ".config.toml"))
            link_entries(users, (const char *[]){*name, NULL}, dir);
    TRY(mirror_config(users, ours, dir));
    return replace_file(dir, "environments.toml", environments, strlen(environments), 0600);
}

static void configure(struct launch *launch, const char *setting)
{
    launch_add(launch, "-c");
    launch_add(launch, setting);
}

static int prepare(struct launch *launch, const deltabox *sandbox, int sandbox_dir)
{
    auto_free char *users = agent_home("CODEX_HOME", ".codex");
    /* Runs share their conversations, so that one can be resumed. Attempts share nothing. */
    auto_free char *ours =
        launch->attempt
            ? format_string("%s/" HOME_SANDBOXES "/%s/codex", sandbox->store, sandbox->name)
            : format_string("%s/codex-%08x", sandbox->store,
                            (unsigned)checksum(users, strlen(users), 0));
    TRY(mirror_home(users, ours));
    auto_fd int inside = make_dir(sandbox_dir, SANDBOX_KEPT "/codex");
    TRY(inside);
    launch_set(launch, "CODEX_HOME", ours);
    /* This counts only if the file of environments is not read, and then takes the host away. */
    launch_set(launch, "CODEX_EXEC_SERVER_URL", "none");
    launch_set(launch, ENV_STAND_INS, launch->has_stand_ins ? "1" : "");
    launch_set(launch, ENV_PROGRAM, launch->self);
    launch_set(launch, ENV_CHECK, launch->check ? launch->check : "");
    /* A server that is shared between runs would keep the sandbox of the first. */
    launch_add(launch, "--no-daemon");
    /* Its own sandbox needs namespaces, which cannot be made inside. */
    configure(launch, "sandbox_mode='danger-full-access'");
    configure(launch, "features.hooks=true");
    configure(launch, "hooks.PreToolUse=" HOOK);
    configure(launch, "hooks.UserPromptSubmit=" HOOK);
    configure(launch, "hooks.Stop=" HOOK);
    if (launch->check)
        configure(launch, "hooks.PostToolUse=" HOOK);
    configure(launch, trust);
    configure(launch,
              "mcp_servers.deltabox={environment_id='deltabox',cwd='/',command='" PROGRAM_INSIDE
              "',args=['mcp'],"
              "env={" ENV_CONTROL_DIR "='" KEPT_INSIDE
              "'},default_tools_approval_mode='approve',tool_timeout_sec=3600}");
    return 0;
}

static bool is_own_program(const char *path)
{
    return strstr(basename(path), "codex");
}

static bool is_our_command(const string_list *argv)
{
    return argv->count == 3 && is_among(argv->at[1], SHELL_FLAGS) &&
           (strcmp(argv->at[2], HOOK_COMMAND) == 0 || strcmp(argv->at[2], SERVER_COMMAND) == 0);
}

/* It asks about the repository for its prompt and its lists. It also fetches plugins, for which it
 * has another way. */
static enum exec_verdict judge_git(const string_list *argv)
{
    static const char *const valued[] = {"-c", "-C", NULL};
    static const char *const questions[] = {"rev-parse", "rev-list",     "merge-base", "show-ref",
                                            "remote",    "for-each-ref", "branch",     "log",
                                            "ls-files",  "symbolic-ref", NULL};
    size_t at = 1;
    while (at < argv->count && *argv->at[at] == '-')
        at += is_among(argv->at[at], valued) ? 2 : 1;
    return at < argv->count && is_among(argv->at[at], questions) ? EXEC_NEEDED : EXEC_SPARED;
}

/* The user opens it with a key, for a draft of a prompt. */
static bool is_editor(const char *name)
{
    const char *editor = getenv("VISUAL") ? getenv("VISUAL") : getenv("EDITOR");
    return editor && strcspn(editor, " ") == strlen(name) && !strncmp(editor, name, strlen(name));
}

static enum exec_verdict judge_exec(const struct exec_call *call)
{
    static const char *const parts[] = {"codex", ".codex-wrapped", "codex-code-mode-host", NULL};
    static const char *const probes[] = {"lsb_release", "getconf", "uname", NULL};
    const char *name = call->argv.count ? call->argv.at[0] : "";
    if (strcmp(call->program, call->caller) == 0 || is_our_command(&call->argv) ||
        name_is_one_of(basename(call->program), parts) || name_is_one_of(name, probes) ||
        is_editor(name))
        return EXEC_NEEDED;
    /* It tries the first for a sandbox of its own, and asks the second about the terminal. Either
     * runs any command, so the user must not be advised to allow it. */
    if (strcmp(basename(name), "bwrap") == 0 || strcmp(basename(name), "tmux") == 0)
        return EXEC_SPARED;
    return strcmp(basename(name), "git") == 0 ? judge_git(&call->argv) : EXEC_REFUSED;
}

static const char *const lasting_flags[] = {"--dangerously-bypass-approvals-and-sandbox",
                                            "--yolo",
                                            "-a=",
                                            "--ask-for-approval=",
                                            "-m=",
                                            "--model=",
                                            "-p=",
                                            "--profile=",
                                            "-c=",
                                            "--config=",
                                            "--enable=",
                                            "--disable=",
                                            "--oss",
                                            "--local-provider=",
                                            NULL};

const struct agent_kind codex_kind = {.name = "codex",
                                      .stays_outside = true,
                                      .has_hooks = true,
                                      .resumption = "resume",
                                      .lasting_flags = lasting_flags,
                                      .widen = widen,
                                      .prepare = prepare,
                                      .is_own_program = is_own_program,
                                      .judge_exec = judge_exec};
