#include "client/secrets.h"

#include <glob.h>
#include <sys/un.h>

#include "base/fields.h"
#include "base/home.h"
#include "base/io.h"
#include "base/secret.h"
#include "base/text.h"
#include "client/policy.h"

/* Each names a file of authorities for some programs: OpenSSL and Go, curl, Python's requests, git,
 * pip, Node.js and npm, and so on. */
static const char *const bundle_variables[] = {
    "SSL_CERT_FILE", "CURL_CA_BUNDLE",      "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO",
    "PIP_CERT",      "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO",  "AWS_CA_BUNDLE",
    "DENO_CERT",     "npm_config_cafile"};

static void add_once(json_t *policy, const char *key, const char *path)
{
    auto_strings string_list listed = {0};
    auto_free char *real = path && *path ? realpath(path, NULL) : NULL;
    field_list(policy, key, &listed);
    if (real && !string_list_has(&listed, real))
        json_array_append_new(policy_list(policy, key), json_string(real));
}

/* The proxy trusts what the programs of the sandbox's maker do, and not those of the daemon's. */
static void note_trusted(json_t *policy)
{
    static const char *const systems[] = {"/etc/ssl/certs/ca-certificates.crt",
                                          "/etc/pki/tls/certs/ca-bundle.crt",
                                          "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};
    for (size_t i = 0; i < COUNT(systems); i++)
        add_once(policy, "trusted", systems[i]);
    for (size_t i = 0; i < COUNT(bundle_variables); i++)
        add_once(policy, "trusted", getenv(bundle_variables[i]));
    add_once(policy, "trusted", getenv("SSL_CERT_DIR"));
}

/* Of a policy's settings the first wins. */
static void set_inside(json_t *policy, const char *name, const char *value)
{
    auto_free char *setting = format_string("%s=%s", name, value);
    json_array_insert_new(policy_list(policy, "env"), 0, json_string(setting));
}

/* What ssh and git need beside the agent, none of which is secret. */
static void show_ssh_files(json_t *policy)
{
    glob_t found;
    if (glob("~/.ssh/{config,known_hosts,allowed_signers,*.pub}", GLOB_BRACE | GLOB_TILDE_CHECK,
             NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            add_once(policy, "ro", found.gl_pathv[i]);
    globfree(&found);
}

static int attach_ssh_agent(json_t *policy)
{
    const char *path = getenv("SSH_AUTH_SOCK");
    struct stat status;
    if (!path || *path != '/' || stat(path, &status) < 0 || !S_ISSOCK(status.st_mode) ||
        strlen(path) >= sizeof((struct sockaddr_un){0}).sun_path ||
        json_object_set_new(policy, "ssh_agent_socket", json_string(path)) < 0)
        return fail(-EINVAL, "--ssh-agent needs SSH_AUTH_SOCK to be the path of an agent's socket");
    set_inside(policy, "SSH_AUTH_SOCK", PROXY_INSIDE "/" PROXY_SSH_AGENT);
    show_ssh_files(policy);
    return 0;
}

/* A name that is not set is not repeated in full, since it may be a value that a shell put there.
 */
static int check_value(const char *name, const char *value)
{
    if (!value || !*value)
        return fail(-EINVAL, "the variable %.*s%s of a secret is not set, or is empty",
                    strpbrk(name, "abcdefghijklmnopqrstuvwxyz") ? 8 : 80, name,
                    strpbrk(name, "abcdefghijklmnopqrstuvwxyz") && strlen(name) > 8 ? "..." : "");
    if (strlen(value) > SECRET_LENGTH_MAX)
        return fail(-EINVAL, "the secret %s is longer than %d KiB", name, SECRET_LENGTH_MAX >> 10);
    if (strncmp(value, "\xef\xbb\xbf", 3) == 0)
        return fail(-EINVAL, "the secret %s begins with a byte order mark", name);
    for (; *value; value++)
        if ((uint8_t)*value < ' ' || *value == 127)
            return fail(-EINVAL, "the secret %s has %s, which an HTTP header cannot hold", name,
                        *value == '\r'   ? "a carriage return (from a file with CRLF?)"
                        : *value == '\n' ? "a line break"
                                         : "a control character");
    return 0;
}

/* A value comes from the policy's own "env", or else from our environment. */
static int gather_values(const json_t *policy, const string_list *names, string_list *values)
{
    auto_strings string_list given = {0};
    field_list(policy, "env", &given);
    vec_each(name, names) {
        const char *value = setting_find(&given, *name);
        value = value ? value : getenv(*name);
        if (*field_text(policy, "claude_login") && strcmp(*name, CLAUDE_LOGIN_VARIABLE) == 0)
            continue;
        TRY(check_value(*name, value));
        vec_push(values, format_string("%s=%s", *name, value));
    }
    return 0;
}

/* A variable of a secret's name may hold a newer value than the one that we know. */
static void conceal(char **text, const string_list *values, bool by_name)
{
    vec_each(setting, values) {
        size_t length = strcspn(*setting, "=");
        auto_free char *name = must(strndup(*setting, length));
        auto_free char *placeholder = secret_placeholder(name);
        if (by_name && strncmp(*text, *setting, length + 1) == 0) {
            free(*text);
            *text = format_string("%s=%s", name, placeholder);
            return;
        }
        if (strlen(*setting + length + 1) >= SECRET_LENGTH_MIN)
            replace_all(text, *setting + length + 1, placeholder);
    }
}

static void conceal_settings(json_t *policy, const string_list *values)
{
    auto_strings string_list given = {0};
    field_list(policy, "env", &given);
    json_object_set_new(policy, "env", json_array());
    vec_each(setting, &given) {
        conceal(setting, values, true);
        json_array_append_new(policy_list(policy, "env"), json_string(*setting));
    }
}

static void set_variables(json_t *policy, const string_list *names, const string_list *values)
{
    conceal_settings(policy, values);
    vec_each(name, names) {
        auto_free char *placeholder = secret_placeholder(*name);
        /* Claude Code would take the variable for a token of another kind. */
        if (setting_find(values, *name))
            set_inside(policy, *name, placeholder);
    }
    for (size_t i = 0; i < COUNT(bundle_variables); i++)
        set_inside(policy, bundle_variables[i], PROXY_INSIDE "/" PROXY_BUNDLE);
}

static int attach_values(struct message *request, const string_list *values)
{
    int fd = memory_file(NULL);
    TRY(fd);
    request->fds[request->fd_count++] = fd;
    vec_each(setting, values)
        TRY(write_all(fd, *setting, strlen(*setting) + 1));
    return 0;
}

int secrets_attach(struct message *request)
{
    json_t *policy = json_object_get(request->body, "policy");
    auto_strings string_list names = {0};
    auto_strings string_list values = {0};
    note_trusted(policy);
    if (field_flag(policy, "ssh_agent"))
        TRY(attach_ssh_agent(policy));
    field_list(policy, "secret", &names);
    if (names.count > SECRETS_MAX)
        return fail(-EINVAL, "a sandbox has up to %d secrets", SECRETS_MAX);
    if (!names.count)
        return 0;
    vec_each(name, &names)
        (*name)[secret_name_length(*name)] = 0;
    TRY(gather_values(policy, &names, &values));
    set_variables(policy, &names, &values);
    return attach_values(request, &values);
}

int secrets_open_values(const deltabox *sandbox)
{
    auto_free char *own =
        format_string("%s/" HOME_SANDBOXES "/%s/" SANDBOX_SECRETS, sandbox->store, sandbox->name);
    int fd = open(own, O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        return fd;
    auto_fd int dir = handle_open_volume_set(sandbox);
    return dir < 0 ? dir : open_at(dir, VOLUME_SET_SECRETS, O_RDONLY);
}

static bool read_values(const deltabox *sandbox, buffer *packed)
{
    auto_fd int fd = secrets_open_values(sandbox);
    return fd >= 0 && read_whole(fd, packed) == 0;
}

void secrets_conceal_settings(const deltabox *sandbox, json_t *policy)
{
    auto_vec buffer packed = {0};
    auto_vec string_list values = {0};
    if (!field_lists_any(policy, "env") || !read_values(sandbox, &packed))
        return;
    unpack_strings(&packed, &values);
    conceal_settings(policy, &values);
}

void secrets_conceal(const deltabox *sandbox, buffer *strings, size_t named)
{
    auto_vec buffer packed = {0};
    auto_vec string_list values = {0};
    auto_vec string_list all = {0};
    if (!read_values(sandbox, &packed))
        return;
    auto_vec buffer before = *strings;
    *strings = (buffer){0};
    unpack_strings(&packed, &values);
    unpack_strings(&before, &all);
    vec_each(each, &all) {
        auto_free char *text = copy_string(*each);
        conceal(&text, &values, each >= all.at + named);
        buffer_add_string(strings, text);
    }
}

char *concealed_text(const deltabox *sandbox, const char *text)
{
    buffer packed = {0};
    buffer_add_string(&packed, text);
    secrets_conceal(sandbox, &packed, 1);
    return packed.at;
}

json_t *concealed_settings(const deltabox *sandbox, const char *const *settings)
{
    json_auto_t *list = json_array();
    for (; settings && *settings; settings++) {
        auto_free char *text = concealed_text(sandbox, *settings);
        if (json_array_append_new(list, json_string(text)) < 0)
            return NULL;
    }
    return json_incref(list);
}
