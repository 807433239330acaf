#include "client/surroundings.h"

#include <glob.h>
#include <pwd.h>

#include "base/fields.h"
#include "base/home_rules.h"
#include "base/io.h"
#include "base/secret_scan.h"
#include "base/view.h"
#include "client/paths.h"
#include "client/system_view.h"

struct survey {
    struct home_rules rules;
    char *workspace;
    string_list hidden, read_only;
    string_list needed, behind_links; /* the second is hidden unless it holds some of the first */
    string_list passed_on;            /* the policy's "env" */
};

static void survey_free(struct survey *survey)
{
    home_rules_free(&survey->rules);
    free(survey->workspace);
    string_list_free(&survey->hidden);
    string_list_free(&survey->read_only);
    string_list_free(&survey->needed);
    string_list_free(&survey->behind_links);
    string_list_free(&survey->passed_on);
}

static void add_once(string_list *list, const char *path)
{
    if (!string_list_has(list, path))
        vec_push(list, copy_string(path));
}

static bool is_in_workspace(const struct survey *survey, const char *path)
{
    return survey->workspace && path_below(path, survey->workspace);
}

/* No variable or symlink may take away the system, home or the workspace. */
static bool may_hide(const struct survey *survey, const char *path)
{
    return strchr(path + 1, '/') && !path_below(path, "/usr") && !path_below(path, "/nix") &&
           !path_below(path, "/dev") && !path_below(survey->rules.home, path) &&
           !(survey->workspace && path_below(survey->workspace, path));
}

static void hide(struct survey *survey, const char *given)
{
    auto_free char *path = *given == '/' ? real_path_so_far(given) : NULL;
    if (path && may_hide(survey, path))
        add_once(&survey->hidden, path);
}

/* `path` is real. */
static void show(struct survey *survey, const char *path)
{
    if (is_in_workspace(survey, path))
        return;
    add_once(&survey->needed, path);
    if (home_visibility(&survey->rules, path) == PATH_HIDDEN)
        add_once(&survey->rules.shown, path);
    else if (view_lacks(path) && !path_below(path, survey->rules.home) && strchr(path + 1, '/') &&
             access(path, F_OK) == 0 && !path_below(survey->rules.home, path) &&
             !(survey->workspace && path_below(survey->workspace, path)))
        add_once(&survey->read_only, path);
}

/* Gives another directory the rules of a dot-entry. */
static void stand_in(struct survey *survey, const char *entry, const char *given)
{
    struct home_rules *rules = &survey->rules;
    auto_free char *usual = format_string("%s/%s", rules->home, entry);
    auto_free char *dir = *given == '/' ? real_path_so_far(given) : NULL;
    if (!dir || strcmp(dir, usual) == 0 || !may_hide(survey, dir) || is_in_workspace(survey, dir))
        return;
    add_once(&rules->closed, dir);
    for (const char *const *needed = needed_in_home; *needed; needed++)
        if (path_below(*needed, entry))
            vec_push(&rules->shown, format_string("%s%s", dir, path_below(*needed, entry)));
}

static void follow_moved_dirs(struct survey *survey)
{
    static const char *const moved[][2] = {
        {"XDG_CONFIG_HOME", ".config"},    {"XDG_CACHE_HOME", ".cache"},
        {"XDG_DATA_HOME", ".local/share"}, {"XDG_STATE_HOME", ".local/state"},
        {"CARGO_HOME", ".cargo"},          {"GRADLE_USER_HOME", ".gradle"},
        {"HF_HOME", ".cache/huggingface"}};
    for (size_t i = 0; i < COUNT(moved); i++) {
        const char *given = getenv(moved[i][0]);
        if (given)
            stand_in(survey, moved[i][1], given);
    }
}

/* A symlink, as a manager of dotfiles leaves it, passes its own visibility on to its target. */
static void follow_link(struct survey *survey, const char *path, enum visibility visibility)
{
    const char *within = path_below(path, survey->rules.home);
    auto_free char *target = realpath(path, NULL);
    if (!target || is_in_workspace(survey, target))
        return;
    if (visibility == PATH_SHOWN)
        show(survey, target);
    else if (visibility == PATH_PARTLY_SHOWN && within)
        stand_in(survey, within + 1, target);
    else if (visibility == PATH_HIDDEN && !path_below(target, "/etc") &&
             !path_below(target, "/opt") && !view_lacks(target) == !view_lacks(path))
        add_once(&survey->behind_links, target);
}

static void hide_behind_links(struct survey *survey)
{
    vec_each(target, &survey->behind_links)
        if (!path_holds_any(*target, &survey->needed))
            hide(survey, *target);
}

static void follow_links(struct survey *survey, const char *dir);

struct listing {
    struct survey *survey;
    const char *dir;
};

static int follow_entry(void *context, int dir, const struct dirent64 *entry)
{
    const struct listing *listing = context;
    (void)dir;
    if (*entry->d_name != '.' && strcmp(listing->dir, listing->survey->rules.home) == 0)
        return 0;
    auto_free char *path = format_string("%s/%s", listing->dir, entry->d_name);
    enum visibility visibility = home_visibility(&listing->survey->rules, path);
    if (entry->d_type == DT_LNK)
        follow_link(listing->survey, path, visibility);
    else if (visibility == PATH_PARTLY_SHOWN)
        follow_links(listing->survey, path);
    return 0;
}

static void each_entry(struct survey *survey, const char *dir,
                       int (*visit)(void *context, int dir, const struct dirent64 *entry))
{
    auto_fd int fd = open_dir(AT_FDCWD, dir);
    if (fd >= 0)
        each_name(fd, visit, &(struct listing){survey, dir});
}

static void follow_links(struct survey *survey, const char *dir)
{
    each_entry(survey, dir, follow_entry);
}

/* With the directories beside a "bin" that programs load from. The rest of its parent, such as
 * ~/.fly, is where a tool keeps its login. */
static void show_programs(struct survey *survey, const char *dir)
{
    static const char *const beside[] = {"lib", "lib64", "libexec", "include", "pyvenv.cfg"};
    const char *name = strrchr(dir, '/');
    bool is_shown = home_visibility(&survey->rules, dir) == PATH_SHOWN && !view_lacks(dir);
    show(survey, dir);
    for (size_t i = 0; !is_shown && strcmp(name, "/bin") == 0 && i < COUNT(beside); i++) {
        auto_free char *path = format_string("%.*s/%s", (int)(name - dir), dir, beside[i]);
        if (access(path, F_OK) == 0)
            show(survey, path);
    }
}

/* Installers leave a symlink on PATH, to a directory of their own. */
static int follow_program(void *context, int dir, const struct dirent64 *entry)
{
    const struct listing *listing = context;
    struct survey *survey = listing->survey;
    char target[PATH_MAX];
    if (entry->d_type != DT_LNK || read_link(dir, entry->d_name, target) < 0 ||
        !strchr(target, '/'))
        return 0;
    auto_free char *path = format_string("%s/%s", listing->dir, entry->d_name);
    auto_free char *real = realpath(path, NULL);
    if (!real || home_visibility(&survey->rules, real) != PATH_HIDDEN)
        return 0;
    auto_free char *parent = must(strndup(real, (size_t)(strrchr(real, '/') - real)));
    auto_free char *above = must(strndup(parent, (size_t)(strrchr(parent, '/') - parent)));
    /* A directory right in home or in ~/.config is the tool's own, login and all. */
    auto_free char *config = format_string("%s/.config", survey->rules.home);
    if (strcmp(above, survey->rules.home) != 0 && strcmp(above, config) != 0)
        show_programs(survey, parent);
    show(survey, real);
    return 0;
}

static void follow_search_path(struct survey *survey)
{
    const char *search = getenv("PATH");
    auto_free char *dirs = copy_string(search ? search : "");
    for (char *rest = dirs, *given; (given = strsep(&rest, ":"));) {
        auto_free char *dir =
            *given == '/' && !path_below(given, "/usr") ? realpath(given, NULL) : NULL;
        if (!dir)
            continue;
        show_programs(survey, dir);
        if (path_below(dir, survey->rules.home))
            each_entry(survey, dir, follow_program);
    }
}

/* Where the tools that are listed have been told to live. */
static void follow_tool_homes(struct survey *survey)
{
    static const char *const names[] = {
        "NVM_DIR",      "FNM_DIR",     "VOLTA_HOME",  "PNPM_HOME",   "MISE_DATA_DIR", "PYENV_ROOT",
        "CONDA_PREFIX", "VIRTUAL_ENV", "RUSTUP_HOME", "GOROOT",      "GOPATH",        "GOMODCACHE",
        "SDKMAN_DIR",   "JAVA_HOME",   "MAVEN_HOME",  "DOTNET_ROOT", "SSL_CERT_FILE"};
    for (size_t i = 0; i < COUNT(names); i++) {
        auto_free char *real = getenv(names[i]) ? realpath(getenv(names[i]), NULL) : NULL;
        if (real)
            show(survey, real);
    }
}

/* The files that git's settings name, such as an include with another identity. */
static void follow_git_config(struct survey *survey, const char *path, int depth)
{
    static const char *const keys[] = {"path", "excludesfile", "attributesfile", "template",
                                       "hookspath"};
    auto_vec buffer text = {0};
    if (depth > 3 || read_file(AT_FDCWD, path, &text) < 0)
        return;
    for (char *rest = text.at, *line; (line = strsep(&rest, "\n"));) {
        char key[32], value[256];
        size_t i = sscanf(line, " %31[A-Za-z] = %255[^\r#;]", key, value) == 2 ? 0 : COUNT(keys);
        while (i < COUNT(keys) && strcasecmp(key, keys[i]) != 0)
            i++;
        if (i == COUNT(keys))
            continue;
        char *start = value + (*value == '"');
        start[strcspn(start, *value == '"' ? "\"" : " \t")] = 0;
        auto_free char *named =
            *start == '~' ? format_string("%s%s", survey->rules.home, start + 1)
            : *start == '/'
                ? copy_string(start)
                : format_string("%.*s/%s", (int)(strrchr(path, '/') - path), path, start);
        auto_free char *real = realpath(named, NULL);
        if (real)
            show(survey, real);
        if (real && i == 0)
            follow_git_config(survey, real, depth + 1);
    }
}

static void follow_git(struct survey *survey)
{
    auto_free char *plain = format_string("%s/.gitconfig", survey->rules.home);
    auto_free char *other = format_string("%s/.config/git/config", survey->rules.home);
    follow_git_config(survey, plain, 0);
    follow_git_config(survey, other, 0);
}

static bool is_passed_on(const struct survey *survey, const char *setting)
{
    vec_each(each, &survey->passed_on)
        if (strncmp(*each, setting, strcspn(setting, "=") + 1) == 0)
            return true;
    return false;
}

/* A secret's variable, such as GOOGLE_APPLICATION_CREDENTIALS, may hold the path of a file. */
static void hide_named_files(struct survey *survey, const char *setting)
{
    const char *sign = strchr(setting, '=');
    bool is_listed = sign && sign[1] == '/' && names_credentials(setting);
    if (!sign || sign[1] != '/' || !(is_listed || looks_secret(setting)) ||
        is_passed_on(survey, setting))
        return;
    auto_free char *paths = copy_string(sign + 1);
    for (char *rest = paths, *path; (path = strsep(&rest, ":"));) {
        struct stat status;
        if (is_listed || (stat(path, &status) == 0 && S_ISREG(status.st_mode)))
            hide(survey, path);
    }
}

/* Outside home there is nothing to list later entries against. So settings are hidden whole, and
 * what is needed of them comes back read-only. A cache must stay writable. */
static void close_dirs_outside(struct survey *survey)
{
    const char *given = getenv("XDG_CONFIG_HOME");
    auto_free char *settings = given && *given == '/' ? real_path_so_far(given) : NULL;
    vec_each(dir, &survey->rules.closed) {
        if (path_below(*dir, survey->rules.home))
            continue;
        if (!settings || strcmp(*dir, settings) != 0) {
            home_list_hidden(&survey->rules, *dir, &survey->hidden);
            continue;
        }
        add_once(&survey->hidden, *dir);
        vec_each(path, &survey->rules.shown)
            if (path_below(*path, *dir) && access(*path, F_OK) == 0)
                add_once(&survey->read_only, *path);
    }
}

static void hide_other_home(struct survey *survey, const char *given)
{
    struct home_rules other = survey->rules;
    auto_free char *real = other.home = realpath(given, NULL);
    if (real && real[1] && strcmp(real, survey->rules.home) != 0)
        home_list_hidden(&other, real, &survey->hidden);
}

/* $HOME need not be the account's, and root can read everyone's. */
static void hide_other_homes(struct survey *survey)
{
    struct passwd room, *account = NULL;
    char text[4096];
    glob_t homes = {0};
    if (getpwuid_r(geteuid(), &room, text, sizeof text, &account) == 0 && account &&
        !(geteuid() == 0 && path_below(account->pw_dir, "/home")))
        hide_other_home(survey, account->pw_dir);
    if (geteuid() == 0 && glob("/home/*", GLOB_ONLYDIR | GLOB_NOSORT, NULL, &homes) == 0)
        for (size_t i = 0; i < homes.gl_pathc; i++)
            hide_other_home(survey, homes.gl_pathv[i]);
    globfree(&homes);
}

static void hide_system_keys(struct survey *survey)
{
    static const char *const paths[] = {"/etc/ssh/ssh_host_rsa_key", "/etc/ssh/ssh_host_ecdsa_key",
                                        "/etc/ssh/ssh_host_ed25519_key", "/etc/ssl/private"};
    for (size_t i = 0; i < COUNT(paths); i++)
        if (access(paths[i], F_OK) == 0)
            hide(survey, paths[i]);
}

static void add_to_policy(json_t *policy, const char *key, const string_list *paths)
{
    if (paths->count && !json_object_get(policy, key))
        json_object_set_new(policy, key, json_array());
    vec_each(path, paths)
        json_array_append_new(json_object_get(policy, key), json_string(*path));
}

static char *real_home(void)
{
    const char *given = getenv("HOME");
    char *home = given ? realpath(given, NULL) : NULL;
    return home ? home : copy_string("/nonexistent");
}

void surroundings_add(json_t *policy, const char *workspace)
{
    scoped(survey_free) struct survey survey = {
        .rules.home = real_home(), .workspace = workspace ? realpath(workspace, NULL) : NULL};
    field_list(policy, "env", &survey.passed_on);
    for (char **setting = environ; setting && *setting; setting++)
        hide_named_files(&survey, *setting);
    if (!*field_text(policy, "image") && field_flag(policy, "impersonal")) {
        system_view_list_hidden(&survey.hidden);
        hide_system_keys(&survey);
    } else if (!*field_text(policy, "image")) {
        follow_moved_dirs(&survey);
        follow_links(&survey, survey.rules.home);
        follow_tool_homes(&survey);
        follow_search_path(&survey);
        follow_git(&survey);
        hide_behind_links(&survey);
        close_dirs_outside(&survey);
        hide_other_homes(&survey);
        hide_system_keys(&survey);
    }
    add_to_policy(policy, "hide", &survey.hidden);
    add_to_policy(policy, "ro", &survey.read_only);
    json_object_set_new(policy, HOME_RULES_KEY, home_rules_json(&survey.rules));
}

char *surroundings_path(void)
{
    const char *search = getenv("PATH"), *home = getenv("HOME");
    struct home_rules rules = {.home = (char *)(home ? home : "/nonexistent")};
    auto_free char *dirs = copy_string(search ? search : "");
    auto_vec buffer mended = {0};
    bool differs = false;
    for (char *rest = dirs, *dir; (dir = strsep(&rest, ":"));) {
        bool is_lacking =
            *dir == '/' && (view_lacks(dir) || home_visibility(&rules, dir) == PATH_HIDDEN);
        auto_free char *real = is_lacking ? realpath(dir, NULL) : NULL;
        const char *used = real && !strchr(real, ':') ? real : dir;
        differs |= strcmp(used, dir) != 0;
        buffer_add(&mended, used, strlen(used));
        buffer_add(&mended, ":", rest ? 1 : 0);
    }
    return differs ? format_string("PATH=%s", mended.at) : NULL;
}
