#include "net/rules.h"

#include <arpa/inet.h>
#include <ctype.h>

#include "base/fields.h"
#include "base/io.h"

static bool is_name(const char *host)
{
    return *host && *host != '.' && !strstr(host, "..") &&
           !host[strspn(host, "abcdefghijklmnopqrstuvwxyz0123456789.-_")];
}

static bool split(const char *text, size_t size, struct endpoint *endpoint)
{
    bool bracketed = size && *text == '[';
    const char *end = text + size, *stop = memchr(text, bracketed ? ']' : ':', size);
    const char *host = text + bracketed, *port = stop ? stop + bracketed : end;
    size_t length = (size_t)((stop ? stop : end) - host);
    *endpoint = (struct endpoint){0};
    if ((bracketed && !stop) || length > HOST_MAX || memchr(text, 0, size))
        return false;
    length -= length && host[length - 1] == '.';
    for (size_t i = 0; i < length; i++)
        endpoint->host[i] = (char)tolower((unsigned char)host[i]);
    unsigned number = 0;
    for (const char *digit = port + (port < end); digit < end && number <= UINT16_MAX; digit++)
        number = isdigit((unsigned char)*digit) ? 10 * number + (unsigned)(*digit - '0')
                                                : UINT16_MAX + 1;
    endpoint->port = (uint16_t)number;
    return port == end || (*port == ':' && number && number <= UINT16_MAX);
}

bool endpoint_parse(const char *text, size_t size, struct endpoint *endpoint)
{
    return split(text, size, endpoint) &&
           (is_name(endpoint->host) || host_address(endpoint->host, &(struct in6_addr){0}));
}

char *endpoint_text(char *to, const struct endpoint *endpoint)
{
    format_into(to, HOST_MAX + 3, strchr(endpoint->host, ':') ? "[%s]" : "%s", endpoint->host);
    if (endpoint->port)
        format_into(to + strlen(to), 8, ":%u", endpoint->port);
    return to;
}

char *endpoint_command(const char *sandbox, const struct endpoint *endpoint)
{
    const char *quote = strchr(endpoint->host, ':') ? "'" : "";
    return format_string("deltabox policy %s --allow %s%s%s", sandbox, quote,
                         ENDPOINT_TEXT(endpoint), quote);
}

int rules_parse(const string_list *texts, rule_list *rules)
{
    vec_each(text, texts) {
        struct endpoint rule;
        bool is_wild = split(*text, strlen(*text), &rule) &&
                       (strcmp(rule.host, "*") == 0 ||
                        (strncmp(rule.host, "*.", 2) == 0 && is_name(rule.host + 2)));
        if (!is_wild && !endpoint_parse(*text, strlen(*text), &rule))
            return fail(
                -EINVAL,
                "\"%.80s\" is no host to allow or deny: write HOST, HOST:PORT, *.DOMAIN or @PRESET",
                *text);
        vec_push(rules, rule);
    }
    return 0;
}

int rules_of_policy(const json_t *policy, struct rules *rules)
{
    auto_strings string_list allowed = {0};
    auto_strings string_list denied = {0};
    field_list(policy, "allow", &allowed);
    field_list(policy, "deny", &denied);
    TRY(rules_parse(&allowed, &rules->allowed));
    return rules_parse(&denied, &rules->denied);
}

json_t *rules_json(const rule_list *rules)
{
    json_t *texts = json_array();
    vec_each(rule, rules)
        json_array_append_new(texts, json_string(ENDPOINT_TEXT(rule)));
    return texts;
}

void rules_free(struct rules *rules)
{
    vec_free(&rules->allowed);
    vec_free(&rules->denied);
}

void rules_assign(struct rules *to, const struct rules *from)
{
    rules_free(to);
    vec_assign(&to->allowed, &from->allowed);
    vec_assign(&to->denied, &from->denied);
}

int rules_write(const struct rules *rules)
{
    size_t counts[] = {rules->allowed.count, rules->denied.count};
    auto_fd int fd = memory_file(NULL);
    TRY(fd);
    TRY(write_all(fd, counts, sizeof counts));
    TRY(write_all(fd, rules->allowed.at, counts[0] * sizeof(struct endpoint)));
    TRY(write_all(fd, rules->denied.at, counts[1] * sizeof(struct endpoint)));
    return take_fd(&fd);
}

static bool read_list(int fd, size_t offset, size_t count, rule_list *list)
{
    size_t size = count * sizeof *list->at;
    vec_reserve(list, count);
    list->count = count;
    return pread(fd, list->at, size, (off_t)offset) == (ssize_t)size;
}

int rules_read(int fd, struct rules *rules)
{
    size_t counts[2];
    return pread(fd, counts, sizeof counts, 0) == sizeof counts &&
                   read_list(fd, sizeof counts, counts[0], &rules->allowed) &&
                   read_list(fd, sizeof counts + counts[0] * sizeof(struct endpoint), counts[1],
                             &rules->denied)
               ? 0
               : fail(-EIO, "cannot read the rules");
}

static bool covers_port(const struct endpoint *rule, uint16_t port)
{
    return rule->port ? rule->port == port : port == 80 || port == 443;
}

static bool covers_address(const struct endpoint *rule, const struct in6_addr *address)
{
    struct in6_addr own;
    return host_address(rule->host, &own) && IN6_ARE_ADDR_EQUAL(&own, address);
}

bool rule_covers_host(const struct endpoint *rule, const char *host)
{
    struct in6_addr address;
    if (host_address(host, &address))
        return covers_address(rule, &address) ||
               (strcmp(rule->host, "*") == 0 && address_is_public(&address));
    size_t length = strlen(host), suffix = strlen(rule->host) - 1;
    return *rule->host == '*'
               ? length > suffix && strcmp(host + length - suffix, rule->host + 1) == 0
               : strcmp(host, rule->host) == 0;
}

bool rule_allows(const struct endpoint *rule, const struct endpoint *target)
{
    return covers_port(rule, target->port) && rule_covers_host(rule, target->host);
}

/* Whether a target, or all that a rule stands for, lies within a denial. */
static bool lies_within(const struct endpoint *inner, const struct endpoint *denial)
{
    return (!denial->port || denial->port == inner->port) &&
           (strcmp(denial->host, "*") == 0 || rule_covers_host(denial, inner->host));
}

static bool is_overruled(const struct rules *rules, const struct endpoint *rule,
                         const struct endpoint *target)
{
    vec_each(denial, &rules->denied)
        if (lies_within(target, denial) && !lies_within(rule, denial))
            return true;
    return false;
}

bool rules_allow(const struct rules *rules, const struct endpoint *target)
{
    vec_each(rule, &rules->allowed)
        if ((target->port ? rule_allows(rule, target) : rule_covers_host(rule, target->host)) &&
            !is_overruled(rules, rule, target))
            return true;
    return false;
}

bool rules_allow_address(const struct rules *rules, const struct in6_addr *address, uint16_t port)
{
    struct endpoint target = {.port = port};
    inet_ntop(AF_INET6, address, target.host, sizeof target.host);
    vec_each(rule, &rules->allowed)
        if (covers_port(rule, port) && covers_address(rule, address) &&
            !is_overruled(rules, rule, &target))
            return true;
    vec_each(denial, &rules->denied)
        if (covers_address(denial, address) && lies_within(&target, denial))
            return false;
    return address_is_public(address);
}

static void remove_within(rule_list *list, const struct endpoint *denial)
{
    for (size_t i = list->count; i-- > 0;)
        if (lies_within(&list->at[i], denial))
            vec_remove(list, i);
}

void rules_add_denied(struct rules *rules, const struct endpoint *rule)
{
    remove_within(&rules->allowed, rule);
    remove_within(&rules->denied, rule);
    vec_push(&rules->denied, *rule);
}

/* A wider allowance leaves a denial as it is: it takes the same host to lift one. */
void rules_add_allowed(struct rules *rules, const struct endpoint *rule)
{
    for (size_t i = rules->denied.count; i-- > 0;) {
        const struct endpoint *denial = &rules->denied.at[i];
        if (strcmp(denial->host, rule->host) == 0 &&
            (denial->port == rule->port || covers_port(rule, denial->port)))
            vec_remove(&rules->denied, i);
    }
    vec_each(each, &rules->allowed)
        if (strcmp(each->host, rule->host) == 0 && each->port == rule->port)
            return;
    vec_push(&rules->allowed, *rule);
}
