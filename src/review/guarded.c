#include "review/guarded.h"

/* Settings that agents, editors and shells act on. */
static const char *const settings[] = {".claude",   ".codex",         ".cursor", ".gemini",
                                       ".mcp.json", ".vscode",        ".idea",   ".envrc",
                                       ".husky",    ".deltabox.json", NULL};
/* In a git directory: programs, and what names programs or another git directory. */
static const char *const of_git[] = {"hooks", "config", "config.worktree", "commondir", NULL};
/* Below these, a name is the user's own. */
static const char *const git_names[] = {"refs", "logs", NULL};

static bool is_one_of(const char *name, const char *const *list)
{
    while (*list && strcasecmp(name, *list) != 0)
        list++;
    return *list;
}

bool path_is_gits(const char *path)
{
    return strcasestr(path, "/.git/");
}

bool path_is_guarded(const char *path, bool in_git)
{
    auto_free char *parts = copy_string(path);
    bool in_module = false;
    for (char *rest = parts, *part; (part = strsep(&rest, "/"));) {
        if (is_one_of(part, settings) || (in_git && is_one_of(part, of_git)))
            return true;
        /* A submodule's name can be anything, "refs" included. */
        in_module |=
            in_git && (strcasecmp(part, "modules") == 0 || strcasecmp(part, "worktrees") == 0);
        in_git =
            (in_git && (in_module || !is_one_of(part, git_names))) || strcasecmp(part, ".git") == 0;
    }
    return false;
}

bool change_is_guarded(const struct change *change, const char *path, bool in_git)
{
    const struct node *new = change->new;
    if (node_is_dir(new))
        return false;
    if (new->mode &(S_ISUID | S_ISGID) || node_has_capabilities(new))
        return true;
    /* Git's directory, or a part of it, could be swapped for one that has hooks. */
    if (strcasecmp(new->name, ".git") == 0 && new->mode)
        return true;
    if (S_ISLNK(new->mode) && (in_git || path_is_gits(change->path)))
        return true;
    const char *suffix = strrchr(new->name, '.');
    bool is_sample = suffix && strcmp(suffix, ".sample") == 0 && strstr(change->path, "/hooks/");
    return !is_sample && path_is_guarded(path, in_git);
}
