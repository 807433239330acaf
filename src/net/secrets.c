#include "net/secrets.h"

#include "base/io.h"
#include "base/secret.h"
#include "base/text.h"
#include "net/base64.h"
#include "net/claude_login.h"

#define BASIC "Basic "

int secrets_parse(const string_list *rules, const char *login, secret_list *secrets)
{
    vec_each(rule, rules) {
        struct secret secret = {0};
        size_t length = secret_name_length(*rule);
        if (!length ||
            !endpoint_parse(*rule + length + 1, strlen(*rule + length + 1), &secret.host))
            return fail(-EINVAL, "a secret is for one host: write VARIABLE@HOST[:PORT]");
        secret.name = must(strndup(*rule, length));
        secret.placeholder = secret_placeholder(secret.name);
        if (*login && strcmp(secret.name, CLAUDE_LOGIN_VARIABLE) == 0)
            secret.login = copy_string(login);
        vec_push(secrets, secret);
    }
    return 0;
}

void secrets_load(secret_list *secrets, int values)
{
    auto_vec buffer packed = {0};
    auto_vec string_list settings = {0};
    if (read_whole(values, &packed) == 0)
        unpack_strings(&packed, &settings);
    vec_each(secret, secrets) {
        const char *value = setting_find(&settings, secret->name);
        secret->value = value ? copy_string(value) : NULL;
    }
}

void secrets_free(secret_list *secrets)
{
    vec_each(secret, secrets) {
        free(secret->name);
        free(secret->placeholder);
        free(secret->value);
        free(secret->login);
    }
    vec_free(secrets);
}

static bool is_for(const struct secret *secret, const struct endpoint *target)
{
    return rule_allows(&secret->host, target);
}

bool secrets_cover(const secret_list *secrets, const struct endpoint *target)
{
    vec_each(secret, secrets)
        if (is_for(secret, target))
            return true;
    return false;
}

/* The "USER:PASSWORD" of a header, or NULL. The caller frees it. */
static char *decode_basic(const char *value)
{
    buffer plain = {0};
    if (strncasecmp(value, BASIC, strlen(BASIC)) == 0 &&
        base64_decode(value + strlen(BASIC), &plain) && plain.count &&
        strlen(plain.at) == plain.count)
        return plain.at;
    free(plain.at);
    return NULL;
}

/* The others frame the message, or are commonly logged, stored and shown to others. */
static bool may_hold_secret(const struct http_header *header)
{
    static const char *const starts[] = {"Host",    "Content-", "User-Agent",
                                         "Referer", "Origin",   "Sec-WebSocket-Key"};
    for (size_t i = 0; i < COUNT(starts); i++)
        if (strncasecmp(header->name, starts[i], strlen(starts[i])) == 0)
            return false;
    return true;
}

static bool is_asked_for(const struct secret *secret, const struct http_head *head)
{
    vec_each(header, &head->headers) {
        auto_free char *plain = decode_basic(header->value);
        if (may_hold_secret(header) && strstr(plain ? plain : header->value, secret->placeholder))
            return true;
    }
    return false;
}

static void insert(struct http_header *header, const char *placeholder, const char *value,
                   struct redactor *redactor)
{
    auto_free char *plain = decode_basic(header->value);
    auto_vec buffer encoded = {0};
    if (!plain)
        replace_all(&header->value, placeholder, value);
    if (!plain || !replace_all(&plain, placeholder, value))
        return;
    base64_encode(plain, strlen(plain), &encoded);
    free(header->value);
    header->value = format_string(BASIC "%s", encoded.at);
    encoded.at[strcspn(encoded.at, "=")] = 0;
    redactor_add(redactor, encoded.at);
}

static int find_value(const struct secret *secret, bool is_needed, char **value)
{
    if (secret->login)
        return claude_login_token(secret->login, is_needed, value);
    if (!secret->value)
        return fail(-EKEYEXPIRED, "the store has lost the value of %s; make a new sandbox",
                    secret->name);
    *value = copy_string(secret->value);
    return 0;
}

static size_t size_of(const struct http_head *head)
{
    size_t size = 0;
    vec_each(header, &head->headers)
        size += strlen(header->value);
    return size;
}

int secrets_insert(const secret_list *secrets, const struct endpoint *target,
                   struct http_head *head, struct redactor *redactor)
{
    enum { NEEDLES_MAX = 8 * SECRETS_MAX };
    bool has_any = false;
    vec_each(secret, secrets) {
        auto_free char *value = NULL;
        if (!is_for(secret, target))
            continue;
        bool is_needed = is_asked_for(secret, head);
        int found = find_value(secret, is_needed, &value);
        if (found == 0)
            redactor_add(redactor, value);
        if (!is_needed)
            continue;
        TRY(found);
        vec_each(header, &head->headers)
            if (may_hold_secret(header))
                insert(header, secret->placeholder, value, redactor);
        if (size_of(head) > 4 * HEAD_MAX || redactor->needles.count > NEEDLES_MAX)
            return fail(-EBADMSG, "the request has too many placeholders");
        has_any = true;
    }
    return has_any;
}
