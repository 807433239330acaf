#include "review/guarded.h"

#include "base/io.h"
#include "fs/tree/paths.h"
#include "fs/tree/versions.h"

static const struct {
    const char *reason;
    const char *names[16];
} unasked[] = {
    {"an agent acts on it",
     {".claude", ".codex", ".cursor", ".gemini", ".windsurf", ".continue", ".opencode",
      "opencode.json", ".aider.conf.yml", ".mcp.json", ".deltabox.json"}},
    {"an editor acts on it",
     {".vscode", ".idea", ".zed", ".helix", ".devcontainer", ".devcontainer.json", ".exrc",
      ".nvim.lua", ".nvimrc", ".lvimrc", ".dir-locals.el"}},
    {"a shell or a debugger runs it",
     {".envrc", ".direnv", ".mise.toml", "mise.toml", ".mise.local.toml", "mise.local.toml",
      ".gdbinit", ".lldbinit"}},
    {"a git hook runs it",
     {".husky", ".githooks", ".pre-commit-config.yaml", ".pre-commit-config.yml", "lefthook.yml",
      "lefthook.yaml", ".lefthook.yml", ".lefthook.yaml", "lefthook-local.yml", ".lefthook",
      ".overcommit.yml"}},
};

int guard_prepare(struct session *session)
{
    bool has_files = false;
    vec_each(change, &session->changes)
        has_files |= change->kind == CHANGE_FILE && !node_is_dir(change->new);
    if (has_files && !session->settings.trusted.count)
        TRY(host_settings_read(&session->settings, session->workspace));
    vec_each(change, &session->changes) {
        auto_free char *dot_git = change->is_checkout ? path_resolve(change->path, ".git") : NULL;
        if (dot_git && change->parent != NO_PARENT && access(dot_git, F_OK) == 0)
            TRY(host_settings_read(&session->settings, change->path));
    }
    return 0;
}

static const char *reason_by_name(const char *path)
{
    auto_free char *parts = copy_string(path);
    for (char *rest = parts, *part; (part = strsep(&rest, "/"));)
        for (size_t i = 0; i < COUNT(unasked); i++)
            if (name_is_one_of(part, unasked[i].names))
                return unasked[i].reason;
    return NULL;
}

/* A symlink on the way to such a path would decide what git finds there. */
static const char *reason_by_settings(const struct session *session, const char *path, bool is_link)
{
    vec_each(trusted, &session->settings.trusted) {
        const char *rest = path_below(path, trusted->path);
        if ((rest && (!*rest || trusted->is_tree)) || (is_link && path_below(trusted->path, path)))
            return trusted->reason;
    }
    return NULL;
}

/* Any directory with a HEAD, objects and refs is a repository to git, whatever its name. */
static bool configures_a_repository(const struct node *node)
{
    auto_vec buffer text = {0};
    return S_ISREG(node->mode) && strcmp(node->name, "config") == 0 &&
           (node->size > CONTENT_LARGE ||
            (version_read(node, &text) == 0 && strcasestr(text.at, "[core]")));
}

/* Dots may only begin the path: further on, a symlink could lead git elsewhere than it leads us. */
char *module_of(const struct change *change)
{
    static const char prefix[] = "gitdir: ";
    auto_vec buffer text = {0};
    if (strcmp(change->new->name, ".git") != 0 || change->old->mode ||
        !S_ISREG(change->new->mode) || change->new->size > PATH_MAX ||
        version_read(change->new, &text) < 0 || strncmp(text.at, prefix, strlen(prefix)) != 0)
        return NULL;
    if (text.at[text.count - 1] == '\n')
        text.at[text.count - 1] = 0;
    const char *target = text.at + strlen(prefix), *rest = target;
    while (strncmp(rest, "../", 3) == 0)
        rest += 3;
    auto_free char *dir = path_parent(change->path);
    auto_free char *module = path_resolve(dir, target);
    return strstr(rest, "..") || !strstr(module, "/.git/") ? NULL : copy_string(module);
}

/* A new submodule's .git leads to a repository that the host's git makes afresh. */
static bool leads_to_new_module(const struct session *session, const struct change *change)
{
    auto_free char *target = module_of(change);
    vec_each(each, &session->changes)
        if (each->kind == CHANGE_REPOSITORY && target && strcmp(each->path, target) == 0)
            return true;
    return false;
}

const char *guard_reason(const struct session *session, const struct change *change)
{
    const struct node *new = change->new;
    if (node_is_dir(new))
        return NULL;
    if (new->mode &(S_ISUID | S_ISGID) || node_has_capabilities(new))
        return "it would run with privileges";
    if (change->kind == CHANGE_SETTING)
        return strstr(change->path, "/.git/info/exclude") && !S_ISLNK(new->mode) ? NULL
                                                                                 : "git acts on it";
    if (strcasecmp(new->name, ".git") == 0)
        return leads_to_new_module(session, change) ? NULL : "it leads git to another repository";
    if (configures_a_repository(new))
        return "git acts on it";
    const char *reason = reason_by_name(session_path(session, change->path));
    return reason ? reason : reason_by_settings(session, change->path, S_ISLNK(new->mode));
}

bool guard_is_lifted(const struct session *session, const struct change *change)
{
    for (const struct change *up = change; up->parent != NO_PARENT;
         up = &session->changes.at[up->parent]) {
        if (string_list_has(&session->paths, up->path) &&
            (up == change || up->kind == CHANGE_SETTING ||
             reason_by_name(session_path(session, up->path)) ||
             reason_by_settings(session, up->path, false)))
            return true;
    }
    return string_list_has(&session->paths, change->path);
}
