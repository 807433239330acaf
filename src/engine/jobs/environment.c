#include "engine/jobs/environment.h"

#include "base/fields.h"
#include "base/home.h"
#include "base/index.h"
#include "base/io.h"
#include "base/secret_scan.h"
#include "engine/jobs/scratch_dirs.h"
#include "engine/jobs/users.h"
#include "store/hash.h"

struct variables {
    buffer *strings;
    struct index names;
};

/* The first setting of a name wins. */
static void add(struct variables *variables, const char *setting)
{
    uint64_t key = checksum(setting, strcspn(setting, "="), 0) | 1;
    if (!index_get(&variables->names, key))
        buffer_add_string(variables->strings, setting);
    index_put(&variables->names, key, true);
}

static void set(struct variables *variables, const char *name, const char *value)
{
    auto_free char *setting = format_string("%s=%s", name, value);
    add(variables, setting);
}

static void add_listed(struct variables *variables, const json_t *object)
{
    auto_strings string_list settings = {0};
    field_list(object, "env", &settings);
    vec_each(setting, &settings)
        add(variables, *setting);
}

/* An image has a system of its own. */
static bool suits_any_system(const char *setting)
{
    static const char *const starts[] = {"TERM=", "COLORTERM=", "NO_COLOR=", "TZ="};
    for (size_t i = 0; i < COUNT(starts); i++)
        if (strncmp(setting, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

/* Most commands come with the settings that the last one had, and the scan takes a tenth of one. */
static bool is_harmless(const char *setting)
{
    enum { KNOWN_MAX = 4096 };
    static struct index known;
    uint64_t key = checksum(setting, strlen(setting), 0) | 1;
    if (index_get(&known, key))
        return true;
    if (looks_secret(setting))
        return false;
    if (known.count == KNOWN_MAX)
        index_free(&known);
    index_put(&known, key, true);
    return true;
}

static bool has_guest_home(const json_t *policy)
{
    return field_flag(policy, "impersonal") && !json_object_get(policy, "from");
}

static bool is_inherited(const json_t *policy, const char *setting)
{
    if (field_flag(policy, "impersonal"))
        return false;
    return json_object_get(policy, "from") ? suits_any_system(setting) : is_harmless(setting);
}

bool environment_drops(const json_t *policy, const char *setting)
{
    auto_strings string_list given = {0};
    field_list(policy, "env", &given);
    vec_each(each, &given)
        if (strncmp(*each, setting, strcspn(setting, "=") + 1) == 0)
            return false;
    return !is_inherited(policy, setting);
}

static void add_proxy(struct variables *variables)
{
    static const char *const names[] = {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"};
    for (size_t i = 0; i < COUNT(names); i++)
        set(variables, names[i], SHORT_TEXT("http://127.0.0.1:%d", GATEWAY_PROXY_PORT));
    set(variables, "no_proxy", "localhost,127.0.0.1,::1");
    set(variables, "NO_PROXY", "localhost,127.0.0.1,::1");
}

char *environment_start(const json_t *policy, const struct instance *live)
{
    const char *below = field_text(policy, "start");
    if (has_guest_home(policy))
        return copy_string(GUEST_HOME);
    auto_free char *path = format_string("%s%s", live->files.volumes->workspace, below);
    auto_fd int dir = *below ? open_following(live->jail.root, path, O_PATH | O_DIRECTORY) : -1;
    return copy_string(dir >= 0 ? path : live->files.volumes->workspace);
}

char *environment_directory(const json_t *policy, const struct instance *live, const char *given)
{
    const char *start = field_text(json_object_get(policy, "from"), "cwd");
    if (*given == '/')
        return copy_string(given);
    bool is_images = *start == '/' && start[1] && !*field_text(policy, "image_workspace");
    auto_free char *dir = is_images ? copy_string(start) : environment_start(policy, live);
    return format_string(*given ? "%s/%s" : "%s", dir, given);
}

int environment_build(const struct confinement *confinement, const struct instance *live,
                      const struct command_request *asked, struct command *command)
{
    const json_t *policy = confinement->policy, *image = json_object_get(policy, "from");
    const char *user = *asked->user ? asked->user : field_text(policy, "user");
    scoped(account_free) struct account account = {0};
    if (*user || image)
        TRY(user_find(live->jail.root, *user ? user : field_text(image, "user"), &command->user,
                      &account));
    auto_free char *directory = environment_directory(policy, live, asked->directory);
    buffer_add_string(&command->strings, directory);
    vec_each(argument, &asked->arguments)
        buffer_add_string(&command->strings, *argument);
    command->argument_count = (int)asked->arguments.count;
    struct variables variables = {.strings = &command->strings};
    for (size_t i = asked->settings.count; i-- > 0;)
        add(&variables, asked->settings.at[i]);
    set(&variables, "PWD", directory);
    add_listed(&variables, policy);
    if (confinement->gateway.leads_out)
        add_proxy(&variables);
    add_listed(&variables, image);
    if (has_guest_home(policy))
        set(&variables, "HOME", GUEST_HOME);
    if (account.name) {
        set(&variables, "HOME", account.home);
        set(&variables, "USER", account.name);
        set(&variables, "LOGNAME", account.name);
    }
    vec_each(setting, &asked->inherited)
        if (is_inherited(policy, *setting) && strncmp(*setting, "OLDPWD=", 7) != 0)
            add(&variables, scratch_dir_provide(live->jail.root, &command->user, *setting));
    if (image || has_guest_home(policy))
        set(&variables, "PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    index_free(&variables.names);
    return 0;
}
