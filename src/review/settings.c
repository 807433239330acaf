#include "review/settings.h"

#include <fnmatch.h>

#include "base/io.h"
#include "client/origin.h"
#include "fs/tree/paths.h"
#include "review/git.h"

struct reader {
    struct host_settings *settings;
    const char *top;
    char *ignores; /* the path of core.excludesFile */
};

static char *expand(const char *dir, const char *value)
{
    const char *home = getenv("HOME");
    return home && strncmp(value, "~/", 2) == 0 ? path_resolve(home, value + 2)
                                                : path_resolve(dir, value);
}

/* The path with the symlinks resolved that exist of it, also one that leads nowhere yet. */
static char *real_path(const char *path, int links_left)
{
    char target[PATH_MAX];
    auto_free char *parent = path_parent(path);
    auto_free char *above = *parent ? real_path(parent, links_left) : copy_string("");
    auto_free char *joined = path_resolve(above, strrchr(path, '/') + 1);
    if (!links_left || read_link(AT_FDCWD, joined, target) < 0)
        return copy_string(joined);
    auto_free char *next = path_resolve(above, target);
    return real_path(next, links_left - 1);
}

static void trust(const struct reader *reader, const char *path, const char *reason, bool is_tree)
{
    enum { LINKS_MAX = 8 };
    auto_free char *real = real_path(path, LINKS_MAX);
    vec_push(&reader->settings->trusted,
             (struct trusted_path){copy_string(path), copy_string(reason), is_tree});
    if (strcmp(real, path) != 0)
        vec_push(&reader->settings->trusted,
                 (struct trusted_path){copy_string(real), copy_string(reason), is_tree});
}

/* A hook is often a symlink to a script that the project tracks. */
static void trust_hooks(const struct reader *reader, const char *path, const char *reason)
{
    char target[PATH_MAX];
    auto_fd int dir = open_at(AT_FDCWD, path, O_DIRECTORY);
    auto_strings string_list names = {0};
    trust(reader, path, reason, true);
    if (dir >= 0)
        list_dir(dir, &names);
    vec_each(name, &names) {
        auto_free char *hook = path_resolve(path, *name);
        if (read_link(dir, *name, target) == 0)
            trust(reader, hook, "a git hook links to it", false);
    }
}

static bool names_a_command(const char *key)
{
    static const char *const patterns[] = {
        "core.fsmonitor", "core.editor",           "core.pager",      "core.sshcommand",
        "core.askpass",   "core.gitproxy",         "sequence.editor", "pager.*",
        "filter.*",       "diff.external",         "diff.*.command",  "diff.*.textconv",
        "merge.*.driver", "credential*helper",     "gpg*program",     "hook.*.command",
        "*tool.*.cmd",    "interactive.difffilter"};
    for (size_t i = 0; i < COUNT(patterns); i++)
        if (fnmatch(patterns[i], key, 0) == 0)
            return true;
    return false;
}

/* Any word of a command may be a script, which git would look for from the top. */
static void trust_command(const struct reader *reader, const char *key, const char *command)
{
    auto_free char *reason = format_string("git runs it, by %s", key);
    auto_free char *words = copy_string(command);
    for (char *rest = words, *word; (word = strsep(&rest, " \t\"'!;|&()<>="));) {
        auto_free char *path = expand(reader->top, word);
        if (*word && strcmp(path, reader->top) != 0)
            trust(reader, path, reason, false);
    }
}

static void read_setting(struct reader *reader, const char *origin, const char *key,
                         const char *value)
{
    auto_free char *from_top = expand(reader->top, value);
    if (strcmp(key, "core.excludesfile") == 0) {
        free(reader->ignores);
        reader->ignores = copy_string(from_top);
    } else if (strcmp(key, "core.hookspath") == 0 && strcmp(from_top, reader->top) != 0) {
        trust_hooks(reader, from_top, "git runs it, by core.hooksPath");
    } else if (fnmatch("include*.path", key, 0) == 0) {
        auto_free char *dir = path_parent(origin);
        auto_free char *real_dir = realpath(dir, NULL);
        auto_free char *path = expand(real_dir ? real_dir : dir, value);
        trust(reader, path, "git's configuration includes it", false);
    } else if (names_a_command(key)) {
        trust_command(reader, key, value);
    }
}

/* Each setting is its origin, a NUL, its key, a newline, its value and a NUL. */
static void read_listing(struct reader *reader, const buffer *listing)
{
    const char *last = "";
    size_t at = 0;
    for (char *origin, *value;
         (origin = next_piece(listing, &at, 0)) && (value = next_piece(listing, &at, 0));
         last = origin) {
        const char *key = strsep(&value, "\n");
        if (strncmp(origin, "file:/", 6) != 0)
            continue;
        if (strcmp(origin, last) != 0)
            trust(reader, origin + 5, "git's configuration includes it", false);
        if (value && *value)
            read_setting(reader, origin + 5, key, value);
    }
}

static char *read_ignores(const char *path)
{
    const char *config = getenv("XDG_CONFIG_HOME");
    auto_free char *usual = config && *config ? path_resolve(config, "git/ignore")
                                              : expand("/", "~/.config/git/ignore");
    auto_fd int fd = open_at(AT_FDCWD, path ? path : usual, O_RDONLY | O_NONBLOCK);
    auto_vec buffer text = {0};
    return copy_string(fd >= 0 && read_whole(fd, &text) == 0 ? text.at : "");
}

static char *find_top(const char *dir)
{
    auto_free char *dot_git = path_resolve(dir, ".git");
    auto_free char *above = path_parent(dir);
    return access(dot_git, F_OK) == 0 ? copy_string(dir) : *above ? find_top(above) : NULL;
}

static bool may_name_ignores(const char *dir, const char *name)
{
    auto_free char *path = dir ? expand(dir, name) : NULL;
    auto_vec buffer text = {0};
    return path && read_file(AT_FDCWD, path, &text) == 0 &&
           (strcasestr(text.at, "excludesfile") || strcasestr(text.at, "include"));
}

int host_ignores_read(struct host_settings *settings, const char *dir)
{
    auto_free char *top = find_top(dir);
    auto_free char *own = top ? host_git_dir(top) : NULL;
    auto_free char *common = own ? host_common_dir(own) : NULL;
    bool asks = may_name_ignores("/", "etc/gitconfig") ||
                may_name_ignores("/", "usr/local/etc/gitconfig") ||
                may_name_ignores("/", "~/.gitconfig") ||
                may_name_ignores("/", "~/.config/git/config") ||
                may_name_ignores(getenv("XDG_CONFIG_HOME"), "git/config") ||
                may_name_ignores(common, "config") || may_name_ignores(own, "config.worktree");
    if (asks || getenv("GIT_CONFIG_GLOBAL") || getenv("GIT_CONFIG_SYSTEM"))
        return host_settings_read(settings, dir);
    settings->global_ignores = read_ignores(NULL);
    return 0;
}

int host_settings_read(struct host_settings *settings, const char *dir)
{
    auto_free char *top = find_top(dir);
    auto_free char *own = top ? host_git_dir(top) : NULL;
    auto_free char *common = own ? host_common_dir(own) : NULL;
    auto_vec buffer listing = {0};
    struct reader reader = {settings, top ? top : dir, NULL};
    int result = git_run(&(struct git){own, .is_hosts = true},
                         GIT_ARGS("config", "--list", "--show-origin", "-z"), NULL, &listing);
    /* A host without git has none. */
    if (result < 0 && result != -ENOENT)
        return fail_context(result, "read git's settings for %s", dir);
    read_listing(&reader, &listing);
    auto_free char *ignores = reader.ignores;
    auto_free char *hooks = common ? path_resolve(common, "hooks") : NULL;
    if (hooks)
        trust_hooks(&reader, hooks, "git runs it as a hook");
    if (!settings->global_ignores)
        settings->global_ignores = read_ignores(ignores);
    return 0;
}

void host_settings_free(struct host_settings *settings)
{
    vec_each(each, &settings->trusted) {
        free(each->path);
        free(each->reason);
    }
    vec_free(&settings->trusted);
    free(settings->global_ignores);
}
