#include "agent/claude_settings.h"

#include <glob.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/secret.h"

#define NO_CHECKPOINTS "so its steps would have no checkpoints"
#define MANAGED "/etc/claude-code/managed-settings{.json,.d/*.json}"

/* The first two turn hooks off, and the last would run in place of them. */
static const char *const hook_switches[] = {"CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE",
                                            "CLAUDE_CODE_SHELL_PREFIX"};

static bool is_surrogate(const char *text, const char *second_digits)
{
    return strncasecmp(text, "\\ud", 3) == 0 && strnlen(text, 6) == 6 &&
           strchr(second_digits, text[3]);
}

/* JavaScript writes half of a pair where it has cut a text short, and jansson refuses that. */
static void mend_surrogates(char *text)
{
    for (char *at = text; (at = strchr(at, '\\')) && at[1]; at += 2)
        if (is_surrogate(at, "89abAB") && is_surrogate(at + 6, "cdefCDEF"))
            at += 6;
        else if (is_surrogate(at, "89abcdefABCDEF"))
            memcpy(at + 2, (char[]){'f', 'f', 'f', 'd'}, 4);
}

static int parse(const char *given, const char *source, json_t **object)
{
    json_error_t error;
    auto_free char *text = copy_string(given + (strncmp(given, "\xef\xbb\xbf", 3) == 0 ? 3 : 0));
    mend_surrogates(text);
    *object =
        text[strspn(text, " \t\r\n")] ? json_loads(text, JSON_ALLOW_NUL, &error) : json_object();
    return json_is_object(*object) ? 0
           : *object               ? fail(-EINVAL, "%s is not a JSON object", source)
                                   : fail(-EINVAL, "%s is not JSON: line %d", source, error.line);
}

static int read_json(const char *path, bool must_exist, json_t **object)
{
    auto_vec buffer text = {0};
    int result = read_file(AT_FDCWD, path, &text);
    return result == -ENOENT && !must_exist ? parse("", path, object)
           : result < 0                     ? result
                                            : parse(text.at, path, object);
}

int claude_read_json(const char *dir, const char *name, json_t **object)
{
    auto_free char *path = format_string("%s/%s", dir, name);
    return read_json(path, false, object);
}

static bool is_flag(const char *argument, const char *flag)
{
    size_t length = strcspn(argument, "=");
    return length == strlen(flag) && strncmp(argument, flag, length) == 0;
}

static int check_flag(const char *argument)
{
    static const char *const hookless[] = {"--bare", "--safe-mode", "--managed-settings",
                                           "--managed-settings-in-initialize"};
    static const char *const elsewhere[] = {"--bg",      "--background",  "--cloud", "--remote",
                                            "--desktop", "--environment", "--tmux"};
    for (size_t i = 0; i < COUNT(hookless); i++)
        if (is_flag(argument, hookless[i]))
            return fail(-EINVAL, "claude %s can turn hooks off, " NO_CHECKPOINTS "; leave it out",
                        hookless[i]);
    for (size_t i = 0; i < COUNT(elsewhere); i++)
        if (is_flag(argument, elsewhere[i]))
            return fail(-EINVAL,
                        "claude %s moves the session out of this command, " NO_CHECKPOINTS
                        "; leave it out",
                        elsewhere[i]);
    return 0;
}

struct flags {
    const char *settings;
    size_t sources; /* the index of the argument that lists them, or 0 */
    bool is_restricted;
};

static int read_arguments(const string_list *command, string_list *kept, struct flags *flags)
{
    bool has_ended = false;
    for (size_t i = 0; i < command->count; i++) {
        const char *argument = command->at[i], *equals = strchr(argument, '=');
        has_ended |= strcmp(argument, "--") == 0;
        if (!has_ended && is_flag(argument, "--settings")) {
            if (!equals && i + 1 == command->count)
                return fail(-EINVAL, "claude --settings needs a file or JSON");
            flags->settings = equals ? equals + 1 : command->at[++i];
            continue;
        }
        if (!has_ended && is_flag(argument, "--setting-sources") &&
            (equals || i + 1 < command->count))
            flags->sources = kept->count + !equals;
        flags->is_restricted |= !has_ended && is_flag(argument, "--restricted");
        TRY(has_ended ? 0 : check_flag(argument));
        vec_push(kept, copy_string(argument));
    }
    return 0;
}

/* As Claude Code does it: lists add up. */
static void merge(json_t *into, json_t *from)
{
    const char *key;
    json_t *value;
    json_object_foreach(from, key, value) {
        json_t *own = json_object_get(into, key);
        if (json_is_object(own) && json_is_object(value))
            merge(own, value);
        else if (!json_is_array(own) || json_array_extend(own, value) < 0)
            json_object_set(into, key, value);
    }
}

static int adopt_given(struct claude_settings *settings, const char *given)
{
    json_auto_t *object = NULL;
    const char *key;
    json_t *value;
    TRY(given[strspn(given, " \t\r\n")] == '{' ? parse(given, "claude's --settings", &object)
                                               : read_json(given, true, &object));
    merge(settings->user, object);
    json_object_foreach(json_object_get(object, "env"), key, value)
        if (json_is_string(value))
            json_object_set(json_object_get(settings->pinned, "env"), key, value);
    if (*field_text(object, "model"))
        json_object_set(settings->pinned, "model", json_object_get(object, "model"));
    return 0;
}

/* If the user's file is to be left out, its copy starts empty and is then read after all. */
static int read_user(struct claude_settings *settings, const char *home, const struct flags *flags)
{
    char **sources = flags->sources ? &settings->arguments.at[flags->sources] : NULL;
    bool is_left_out = flags->is_restricted || (sources && !strstr(*sources, "user"));
    TRY(is_left_out ? parse("", "", &settings->user)
                    : claude_read_json(home, "settings.json", &settings->user));
    if (!flags->settings)
        return 0;
    if (flags->is_restricted)
        return fail(-EINVAL, "claude --restricted reads one --settings, which must hold the hooks "
                             "that take checkpoints; leave out yours");
    if (is_left_out && sources) {
        bool is_empty = !**sources || (*sources)[strlen(*sources) - 1] == '=';
        auto_free char *before = *sources;
        *sources = format_string("%s%s", before, is_empty ? "user" : ",user");
    }
    return adopt_given(settings, flags->settings);
}

const char *claude_variable(const struct claude_settings *settings, const char *name)
{
    const char *value =
        json_string_value(json_object_get(json_object_get(settings->user, "env"), name));
    value = value ? value : setting_find(&settings->given_env, name);
    value = value ? value : getenv(name);
    return value && *value ? value : NULL;
}

static bool is_on(const char *value)
{
    return value && *value && strcmp(value, "0") != 0 && strcasecmp(value, "false") != 0;
}

static const char *what_stops_hooks(const json_t *managed)
{
    static const char *const keys[] = {"disableAllHooks", "allowManagedHooksOnly",
                                       "strictPluginOnlyCustomization"};
    for (size_t i = 0; i < COUNT(keys); i++) {
        auto_strings string_list parts = {0};
        field_list(managed, keys[i], &parts);
        if (field_flag(managed, keys[i]) || string_list_has(&parts, "hooks"))
            return keys[i];
    }
    for (size_t i = 0; i < COUNT(hook_switches); i++) {
        const json_t *value = json_object_get(json_object_get(managed, "env"), hook_switches[i]);
        if (is_on(json_string_value(value)) || json_is_true(value) || json_number_value(value))
            return hook_switches[i];
    }
    return NULL;
}

static int check_managed_file(const char *path)
{
    json_auto_t *managed = NULL;
    TRY(read_json(path, false, &managed));
    const char *key = what_stops_hooks(managed);
    return key ? fail(-EPERM, "%s in %s turns off the hooks of claude, " NO_CHECKPOINTS, key, path)
               : 0;
}

/* Those that an organization's server hands out are known by the host's last copy of them. */
static int check_managed(const char *home)
{
    auto_free char *remote = format_string("%s/remote-settings.json", home);
    scoped(globfree) glob_t found = {0};
    if (glob(MANAGED, GLOB_BRACE, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            TRY(check_managed_file(found.gl_pathv[i]));
    return check_managed_file(remote);
}

static int pin_hooks_on(struct claude_settings *settings)
{
    for (size_t i = 0; i < COUNT(hook_switches); i++) {
        if (is_on(claude_variable(settings, hook_switches[i])))
            return fail(-EINVAL,
                        "%s can keep the hooks of claude from running, " NO_CHECKPOINTS
                        "; unset it",
                        hook_switches[i]);
        json_object_set_new(json_object_get(settings->pinned, "env"), hook_switches[i],
                            json_string(""));
    }
    return json_object_set_new(settings->pinned, "disableAllHooks", json_false());
}

int claude_settings_read(struct claude_settings *settings, const char *home,
                         const string_list *command, const json_t *policy)
{
    struct flags flags = {0};
    settings->pinned = json_pack("{s{}}", "env");
    field_list(policy, "env", &settings->given_env);
    TRY(read_arguments(command, &settings->arguments, &flags));
    TRY(read_user(settings, home, &flags));
    TRY(check_managed(home));
    return pin_hooks_on(settings);
}
