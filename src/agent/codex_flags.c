#include "agent/codex_flags.h"

#include "base/io.h"
#include "base/text.h"

#define ELSEWHERE "its commands would run outside the sandbox"
#define NO_HOOKS "deltabox needs its hooks for the checkpoints"

static const struct {
    const char *flag, *why;
} flags[] = {
    {"--ignore-user-config", "it would not read the settings that send its commands to the "
                             "sandbox; give it an empty CODEX_HOME instead"},
    {"--remote", ELSEWHERE},
    {"--cloud", ELSEWHERE},
    {"--worktree",
     "it would make a worktree on the host, and the sandbox is a private copy already"},
};

/* Of "--long VALUE", "--long=VALUE", "-s VALUE" or "-sVALUE"; or NULL. */
static const char *value_at(const string_list *argv, size_t at, const char *flag)
{
    const char *word = argv->at[at];
    if (strncmp(word, flag, strlen(flag)) != 0)
        return NULL;
    const char *rest = word + strlen(flag);
    if (!*rest)
        return at + 1 < argv->count ? argv->at[at + 1] : "";
    return *rest == '=' ? rest + 1 : flag[1] != '-' ? rest : NULL;
}

/* Whether a setting has this key, one below it, or one above it. */
static bool touches(const char *setting, const char *key)
{
    setting += strspn(setting, " ");
    size_t length = strcspn(setting, "= "), own = strlen(key);
    if (length < own)
        return strncmp(setting, key, length) == 0 && key[length] == '.';
    return strncmp(setting, key, own) == 0 && (length == own || setting[own] == '.');
}

static bool replaces_hooks(const char *setting)
{
    static const char *const keys[] = {"features.hooks",    "features.codex_hooks",
                                       "hooks.PreToolUse",  "hooks.UserPromptSubmit",
                                       "hooks.PostToolUse", "hooks.state"};
    if (strcmp(setting, "features.hooks=true") == 0)
        return false;
    for (size_t i = 0; i < COUNT(keys); i++)
        if (touches(setting, keys[i]))
            return true;
    return false;
}

static const char *objection_at(const string_list *argv, size_t at)
{
    static const char *const hooks[] = {"hooks", "codex_hooks", NULL};
    for (size_t i = 0; i < COUNT(flags); i++)
        if (value_at(argv, at, flags[i].flag))
            return flags[i].why;
    const char *feature = value_at(argv, at, "--disable"), *setting = value_at(argv, at, "-c");
    setting = setting ? setting : value_at(argv, at, "--config");
    return (feature && is_among(feature, hooks)) || (setting && replaces_hooks(setting)) ? NO_HOOKS
                                                                                         : NULL;
}

int codex_check_arguments(const string_list *argv)
{
    static const char *const sessions[] = {"exec", "e", "review", "resume", "fork", NULL};
    static const char *const servers[] = {"app-server", "exec-server", "remote-control", "agents",
                                          "queue",      "sandbox",     "update",         NULL};
    bool has_verb = false;
    for (size_t at = 1; at < argv->count && strcmp(argv->at[at], "--") != 0; at++) {
        const char *word = argv->at[at];
        const char *why = !has_verb && is_among(word, servers) ? ELSEWHERE : objection_at(argv, at);
        if (why)
            return fail(-EINVAL, "codex is not started with this %.80s: %s", word, why);
        has_verb |= is_among(word, sessions);
    }
    return 0;
}
