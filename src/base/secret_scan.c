#include "base/secret_scan.h"

#include <ctype.h>

#include "base/io.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

enum match { WHOLE, ENDING };

static bool is_one_of(const char *word, size_t length, enum match match, const char *const *list)
{
    for (; *list; list++) {
        size_t size = strlen(*list);
        if ((match == WHOLE ? length == size : length >= size) &&
            strncasecmp(word + length - size, *list, size) == 0)
            return true;
    }
    return false;
}

/* A name's words are its runs of letters, so API_KEY2 has KEY. */
static bool has_word(const char *setting, enum match match, const char *const *list)
{
    for (size_t length; *setting && *setting != '='; setting += length ? length : 1)
        if ((length = strspn(setting, LETTERS)) && is_one_of(setting, length, match, list))
            return true;
    return false;
}

static bool starts_with_any(const char *text, const char *const *list)
{
    for (; *list; list++)
        if (strncmp(text, *list, strlen(*list)) == 0)
            return true;
    return false;
}

static bool has_secret_name(const char *setting, const char *value)
{
    /* Such as MAX_THINKING_TOKENS. */
    if (*value && !value[strspn(value, DIGITS)] &&
        has_word(setting, WHOLE, WORDS("TOKENS", "MAX", "LIMIT", "TIMEOUT", "TTL")))
        return false;
    if (starts_with_any(setting,
                        WORDS("GIT_CONFIG_KEY_", "XDG_SESSION_", "DESKTOP_SESSION=", "PWD=")) ||
        has_word(setting, WHOLE, WORDS("SIGNINGKEY")))
        return false;
    return has_word(setting, ENDING,
                    WORDS("TOKEN", "TOKENS", "SECRET", "SECRETS", "PASSWORD", "PASSWD",
                          "PASSPHRASE", "KEY", "CREDENTIAL", "CREDENTIALS", "CREDS", "AUTH",
                          "AUTHORIZATION", "COOKIE")) ||
           has_word(setting, WHOLE,
                    WORDS("PWD", "PW", "PAT", "DSN", "JWT", "SESSION", "BEARER", "WEBHOOK",
                          "EXTRAHEADER", "PROXY", "DBUS", "DISPLAY")) ||
           (has_word(setting, ENDING, WORDS("PASS")) &&
            !has_word(setting, ENDING, WORDS("BYPASS", "COMPASS")));
}

/* The "USER:PASSWORD@" of the first URL that has one. A user of ssh is no secret. */
static char *find_login(const char *text, size_t *length)
{
    for (const char *at = text; (at = strstr(at, "://")); at += 3) {
        *length = strcspn(at + 3, "@/ \t\r\n\"'") + 1;
        if (at[2 + *length] == '@' &&
            (at < text + 3 || strncmp(at - 3, "ssh", 3) != 0 || memchr(at + 3, ':', *length)))
            return (char *)at + 3;
    }
    return NULL;
}

/* As in a connection string, or in options for a program. */
static bool sets_password(const char *value)
{
    for (const char *sign = value; (sign = strchr(sign, '=')); sign++)
        if (isalnum((unsigned char)sign[1]) &&
            is_one_of(value, (size_t)(sign - value), ENDING,
                      WORDS("password", "passwd", ";pwd", "secret", "token", "apikey", "api_key",
                            "api-key", "accountkey", "accesskey")))
            return true;
    return false;
}

static bool has_secret_value(const char *value)
{
    enum { SHORTEST_TOKEN = 20 };
    return sets_password(value) || strstr(value, "PRIVATE KEY-----") || strstr(value, "Bearer ") ||
           (strlen(value) >= SHORTEST_TOKEN &&
            starts_with_any(value, WORDS("ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "sk-",
                                         "sk_live_", "xoxb-", "xoxp-", "pypi-", "AKIA", "eyJ")));
}

static const char *value_of(const char *setting)
{
    const char *sign = strchr(setting, '=');
    return sign ? sign + 1 : "";
}

bool looks_secret(const char *setting)
{
    const char *value = value_of(setting);
    return has_secret_name(setting, value) || has_secret_value(value) ||
           find_login(value, &(size_t){0});
}

bool names_credentials(const char *setting)
{
    return is_one_of(setting, strcspn(setting, "="), WHOLE,
                     WORDS("KUBECONFIG", "NETRC", "GNUPGHOME", "DOCKER_CONFIG", "DOCKER_CERT_PATH",
                           "AWS_CONFIG_FILE", "AZURE_CONFIG_DIR", "CLOUDSDK_CONFIG", "BOTO_CONFIG",
                           "GH_CONFIG_DIR", "GLAB_CONFIG_DIR", "NPM_CONFIG_USERCONFIG",
                           "PGPASSFILE", "PGSERVICEFILE", "PASSWORD_STORE_DIR", "RCLONE_CONFIG",
                           "TF_CLI_CONFIG_FILE", "HELM_REGISTRY_CONFIG", "OP_CONFIG_DIR",
                           "CODEX_HOME", "CLAUDE_CONFIG_DIR", "HISTFILE", "XAUTHORITY"));
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

static size_t count_of(const char *text, char wanted)
{
    size_t count = 0;
    for (; *text; text++)
        count += *text == wanted;
    return count;
}

/* Whether a line is one whole assignment of a literal secret, as a shell, fish, an INI file, TOML
 * or YAML writes it. Dropping a part of a longer statement would break the file. */
static bool assigns_secret(const char *line)
{
    enum { SHORTEST = 6 };
    static const char *const openings[] = {"export ", "declare -x ", "set -gx ", "set -x ", "#"};
    const char *name = skip_blanks(line);
    bool has_sign = strncmp(name, "set ", 4) != 0;
    for (size_t i = COUNT(openings); i-- > 0;)
        if (strncmp(name, openings[i], strlen(openings[i])) == 0)
            name = skip_blanks(name + strlen(openings[i]));
    size_t length = strspn(name, LETTERS DIGITS "_-.");
    const char *value = skip_blanks(name + length);
    if (!length || (has_sign && (!*value || !strchr("=:", *value++))))
        return false;
    value = skip_blanks(value);
    value += strspn(value, "\"'");
    auto_free char *bare = must(strndup(value, strcspn(value, "\"'\r")));
    auto_free char *setting = format_string("%.*s=%s", (int)length, name, bare);
    return strlen(value) >= SHORTEST && !strchr("$`([{~", *value) && !strchr(line, '\\') &&
           count_of(line, '"') % 2 == 0 && count_of(line, '\'') % 2 == 0 &&
           (has_secret_name(setting, value_of(setting)) || has_secret_value(value));
}

void drop_secrets(buffer *text, bool is_script)
{
    if (!text->count || memchr(text->at, 0, text->count))
        return;
    buffer kept = {0};
    size_t length;
    for (char *rest = text->at, *line; (line = strsep(&rest, "\n"));) {
        if (assigns_secret(line))
            line = is_script && *skip_blanks(line) != '#' ? ":" : "";
        for (char *login; (login = find_login(line, &length)); line = login + length)
            buffer_add(&kept, line, (size_t)(login - line));
        buffer_add(&kept, line, strlen(line));
        buffer_add(&kept, "\n", rest ? 1 : 0);
    }
    vec_free(text);
    *text = kept;
}
