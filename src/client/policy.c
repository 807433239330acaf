#include "client/policy.h"

#include <sys/stat.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/labels.h"
#include "base/policy_keys.h"
#include "base/secret.h"
#include "base/text.h"
#include "client/handle.h"
#include "client/paths.h"
#include "client/presets.h"
#include "client/surroundings.h"

enum { FILE_MAX = 1 << 20, LIST_MAX = 10000 };

#define AS_KEY(name, kind, least, ...) {name, kind, least},

static const struct key {
    const char *name;
    enum policy_kind kind;
    double least;
} keys[] = {POLICY_KEYS(AS_KEY, AS_KEY)};

static const char *const widening_flags[] = {"ssh_agent", "setuid", NULL};
static const char *const lease_keys[] = {"ttl", "labels", "owned", NULL};

/* What a text of policy is read for. */
struct reading {
    const char *start; /* where relative paths begin */
    json_t *named;     /* for a fork: gets each key that is given; else NULL */
};

static int append(json_t *list, const char *text)
{
    return json_array_append_new(list, json_string(text)) < 0
               ? fail(-EINVAL, "it is not UTF-8 text")
               : 0;
}

static int add_hosts(json_t *list, const char *text)
{
    const char *hosts = *text == '@' ? preset_hosts(text + 1) : NULL;
    if (*text == '@' && !hosts)
        return fail(-EINVAL, "there is no preset %.80s", text);
    for (const char *end; hosts && (end = strchr(hosts, ' ')); hosts = end + 1)
        json_array_append_new(list, json_stringn(hosts, (size_t)(end - hosts)));
    return hosts ? 0 : append(list, text);
}

/* It is what a name leads to that counts. One that is to be hidden need not exist. */
static int add_path(json_t *list, const char *text, const char *start, bool must_exist)
{
    const char *home = getenv("HOME");
    auto_free char *path = *text == '/'                    ? copy_string(text)
                           : path_below(text, "~") && home ? format_string("%s%s", home, text + 1)
                                                           : format_string("%s/%s", start, text);
    auto_free char *real = must_exist ? realpath(path, NULL) : real_path_so_far(path);
    if (!real)
        return fail_errno("%s", text);
    return strcmp(real, "/") == 0 ? fail(-EINVAL, "it cannot be /") : append(list, real);
}

static int add_variable(json_t *list, const char *text)
{
    if (!*text || *text == '=')
        return fail(-EINVAL, "write K or K=V");
    auto_free char *setting = strchr(text, '=') ? copy_string(text)
                              : getenv(text)    ? format_string("%s=%s", text, getenv(text))
                                                : NULL;
    return !setting || json_array_insert_new(list, 0, json_string(setting)) == 0
               ? 0
               : fail(-EINVAL, "it is not UTF-8 text");
}

json_t *policy_list(json_t *policy, const char *key)
{
    if (!json_is_array(json_object_get(policy, key)))
        json_object_set_new(policy, key, json_array());
    return json_object_get(policy, key);
}

/* The message leaves the text out, which may be a value that was given by mistake. */
static int add_secret(json_t *policy, const char *text)
{
    size_t length = secret_name_length(text);
    if (!length)
        return fail(-EINVAL, "write VARIABLE@HOST[:PORT], with the variable's name and no $");
    TRY(append(policy_list(policy, "secret"), text));
    return append(policy_list(policy, "allow"), text + length + 1);
}

static int read_list(json_t *policy, const struct key *key, const json_t *value, const char *start)
{
    if (!json_is_array(value) || json_array_size(value) > LIST_MAX)
        return fail(-EINVAL, "it is a list of up to %d strings", LIST_MAX);
    json_t *list = policy_list(policy, key->name);
    for (size_t i = 0; i < json_array_size(value); i++) {
        const char *text = json_string_value(json_array_get(value, i));
        if (!text)
            return fail(-EINVAL, "it is a list of strings");
        TRY(key->kind == POLICY_HOSTS     ? add_hosts(list, text)
            : key->kind == POLICY_SECRETS ? add_secret(policy, text)
            : key->kind == POLICY_PATHS ? add_path(list, text, start, strcmp(key->name, "ro") == 0)
            : key->kind == POLICY_VARIABLES ? add_variable(list, text)
                                            : append(list, text));
    }
    return 0;
}

static int read_amount(json_t *policy, const struct key *key, const json_t *value)
{
    const char *text = json_string_value(value);
    double amount = json_number_value(value);
    size_t bytes = 0;
    char *end = "";
    if (text && (key->kind == POLICY_NUMBER || strcmp(text, "0") == 0))
        amount = strtod(text, &end);
    else if (text)
        TRY(key->kind == POLICY_SIZE ? parse_size(text, &bytes) : parse_duration(text, &amount));
    amount = bytes ? (double)bytes : amount;
    if (*end || !(text || json_is_number(value)) ||
        !(amount >= key->least && amount < (key->kind == POLICY_SIZE     ? 1e18
                                            : key->kind == POLICY_NUMBER ? 4e6
                                                                         : 1e9)))
        return fail(-EINVAL, "it is a number, of at least %.7g", key->least);
    return json_object_set_new(policy, key->name, json_real(amount));
}

static int read_labels(json_t *policy, json_t *labels)
{
    TRY(labels_check(labels));
    if (!json_is_object(json_object_get(policy, "labels")))
        json_object_set_new(policy, "labels", json_object());
    return json_object_update(json_object_get(policy, "labels"), labels);
}

static const struct key *find_key(const char *name)
{
    for (const struct key *key = keys; key < keys + COUNT(keys); key++)
        if (strcmp(key->name, name) == 0)
            return key;
    return NULL;
}

static int read_key(json_t *policy, const char *name, json_t *value, const char *start)
{
    const struct key *key = find_key(name);
    if (!key)
        return fail(-EINVAL, "a policy has no such key");
    if (key->kind == POLICY_LABELS)
        return read_labels(policy, value);
    if (key->kind < POLICY_SIZE)
        return read_list(policy, key, value, start);
    if (key->kind < POLICY_TEXT)
        return read_amount(policy, key, value);
    if (key->kind == POLICY_TEXT ? !json_is_string(value) : !json_is_boolean(value))
        return fail(-EINVAL, key->kind == POLICY_TEXT ? "it is a string" : "it is true or false");
    return json_object_set(policy, name, value);
}

static bool means_none(const json_t *value)
{
    return json_is_null(value) || (json_is_number(value) && json_number_value(value) == 0) ||
           (json_is_string(value) && strcmp(json_string_value(value), "0") == 0);
}

/* The rest decide what its files are, or have left their mark on its processes. */
static int read_key_of_fork(json_t *policy, const char *name, json_t *value, json_t *named)
{
    static const char *const own[] = {"allow", "secret",  "ssh_agent", "publish", "proxy",
                                      "env",   "user",    "memory",    "cpus",    "pids",
                                      "disk",  "timeout", "template",  NULL};
    const struct key *key = find_key(name);
    if (key && !is_among(name, own) && !is_among(name, lease_keys))
        return fail(-ENOTSUP, "it cannot differ in a fork; make a new sandbox");
    json_object_set_new(named, name, json_true());
    bool is_amount = key && key->kind >= POLICY_SIZE && key->kind < POLICY_TEXT;
    if (!key || !(is_amount ? means_none(value) : json_is_null(value)))
        return read_key(policy, name, value, "/");
    return json_object_set_new(policy, name,
                               key->kind == POLICY_LABELS ? json_object() : json_null());
}

/* Lists and labels add up, and anything else replaces. */
static int read_text(json_t *policy, const char *text, size_t size, struct reading reading)
{
    json_error_t error;
    size_t skip = strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    json_auto_t *given = json_loadb(text + skip, size - skip, JSON_REJECT_DUPLICATES, &error);
    if (!json_is_object(given))
        return given
                   ? fail(-EINVAL, "a policy is a JSON object")
                   : fail(-EINVAL, "it is not JSON in UTF-8: line %d: %s", error.line, error.text);
    const char *name;
    json_t *value;
    json_object_foreach(given, name, value) {
        int result = reading.named ? read_key_of_fork(policy, name, value, reading.named)
                                   : read_key(policy, name, value, reading.start);
        if (result < 0)
            return fail_context(result, "%.80s", name);
    }
    return 0;
}

static int read_policy_file(json_t *policy, const char *path, json_t *named)
{
    struct stat status;
    auto_vec buffer text = {0};
    auto_free char *start = absolute_path(path);
    *strrchr(start, '/') = 0;
    auto_fd int fd = open_at(AT_FDCWD, path, O_RDONLY | O_NONBLOCK);
    TRY(fd);
    int result = fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size > FILE_MAX
                     ? fail(-EINVAL, "it is not a file of at most 1 MiB")
                     : read_whole(fd, &text);
    if (result == 0)
        result = read_text(policy, text.at, text.count, (struct reading){start, named});
    return result < 0 ? fail_context(result, "%s", path) : 0;
}

static void keep_common(json_t *list, const json_t *other)
{
    for (size_t i = json_array_size(list); i-- > 0;) {
        bool is_listed = false;
        for (size_t j = 0; j < json_array_size(other); j++)
            is_listed |= json_equal(json_array_get(list, i), json_array_get(other, j));
        if (!is_listed)
            json_array_remove(list, i);
    }
}

static void tighten(json_t *policy, const json_t *other, const char *path)
{
    for (const struct key *key = keys; key < keys + COUNT(keys); key++) {
        json_t *value = json_object_get(other, key->name),
               *own = json_object_get(policy, key->name);
        if (!value)
            continue;
        if (is_among(key->name, lease_keys)) {
            notify("%s cannot have your sandbox removed, so its \"%s\" adds nothing unless you "
                   "name the file with --config",
                   path, key->name);
        } else if (strcmp(key->name, "hide") == 0) {
            json_array_extend(own, value);
        } else if (json_is_number(value)
                       ? !own || json_number_value(value) < json_number_value(own)
                       : json_is_true(value) && !is_among(key->name, widening_flags)) {
            json_object_set(policy, key->name, value);
        } else if (!json_is_number(value)) {
            if (key->kind == POLICY_HOSTS)
                keep_common(own, value);
            if (key->kind != POLICY_HOSTS || json_array_size(own) < json_array_size(value))
                notify("%s can only tighten the policy, so its \"%s\" adds nothing unless you name "
                       "the file with --config",
                       path, key->name);
        }
    }
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return a && stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

int policy_tighten_by(json_t *policy, const char *config, const char *dir)
{
    auto_free char *own = format_string("%s/" WORKSPACE_POLICY, dir);
    json_auto_t *other = json_object();
    if (access(own, F_OK) < 0 || is_same_file(config, own))
        return 0;
    TRY(read_policy_file(other, own, NULL));
    tighten(policy, other, own);
    return 0;
}

static int read_given(json_t *policy, const char *given, const char *config, json_t *named)
{
    auto_free char *here = absolute_path(".");
    if (config)
        TRY(read_policy_file(policy, config, named));
    return given ? read_text(policy, given, strlen(given), (struct reading){here, named}) : 0;
}

int policy_as_given(const char *given, const char *config, json_t **policy)
{
    int result = read_given(*policy = json_object(), given, config, NULL);
    return result < 0 ? fail_context(result, "bad policy") : 0;
}

static int build(json_t *policy, const char *given, const char *config, const char *workspace)
{
    TRY(read_given(policy, given, config, NULL));
    surroundings_add(policy, workspace);
    return workspace ? policy_tighten_by(policy, config, workspace) : 0;
}

int policy_build(const char *given, const char *config, const char *workspace, json_t **policy)
{
    *policy = json_pack("{s[]}", "hide");
    int result = build(*policy, given, config, workspace);
    return result < 0 ? fail_context(result, "bad policy") : 0;
}

int policy_for_fork(const char *given, const char *config, json_t *policy, json_t *extended)
{
    json_auto_t *named = json_object();
    int result = read_given(policy, given, config, named);
    json_object_set_new(extended, "allow", json_boolean(!field_flag(named, "allow")));
    json_object_set_new(extended, "env", json_boolean(!field_flag(named, "env")));
    return result < 0 ? fail_context(result, "bad policy") : 0;
}

json_t *policy_take_lease(json_t *policy)
{
    json_t *lease = json_object();
    for (const char *const *key = lease_keys; *key; key++)
        if (json_object_set(lease, *key, json_object_get(policy, *key)) == 0)
            json_object_del(policy, *key);
    return lease;
}

bool policy_is_only_lease(const char *given, const char *config)
{
    json_auto_t *policy = NULL;
    int result = policy_as_given(given, config, &policy);
    json_decref(policy_take_lease(policy));
    return result == 0 && !json_object_size(policy);
}

static bool can_change(const char *name)
{
    return is_among(name, (const char *[]){"allow", "publish", "timeout", NULL}) ||
           is_among(name, lease_keys);
}

int policy_read_change(json_t *change, const char *text)
{
    static const struct key deny = {"deny", POLICY_HOSTS, 0};
    json_auto_t *given = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    const char *name;
    json_t *value;
    if (!json_is_object(given))
        return fail(-EINVAL, "a policy is a JSON object");
    json_object_foreach(given, name, value) {
        int result = strcmp(name, deny.name) == 0 ? read_list(change, &deny, value, "/")
                     : !find_key(name) || can_change(name)
                         ? read_key(change, name, value, "/")
                         : fail(-ENOTSUP, "it cannot change while a sandbox runs, as only allow, "
                                          "deny, publish, timeout, ttl, labels and owned can; make "
                                          "a fork or a new sandbox");
        if (result < 0)
            return fail_context(result, "bad policy: %.80s", name);
    }
    return 0;
}
