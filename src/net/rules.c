#include "net/rules.h"

#include <ctype.h>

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

int rules_parse(const string_list *texts, rule_list *rules)
{
    vec_each(text, texts) {
        struct endpoint rule;
        bool is_wild = split(*text, strlen(*text), &rule) &&
                       (strcmp(rule.host, "*") == 0 ||
                        (strncmp(rule.host, "*.", 2) == 0 && is_name(rule.host + 2)));
        if (!is_wild && !endpoint_parse(*text, strlen(*text), &rule))
            return fail(-EINVAL,
                        "cannot allow \"%.80s\": write HOST, HOST:PORT, *.DOMAIN or @PRESET",
                        *text);
        vec_push(rules, rule);
    }
    return 0;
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

bool rules_allow(const rule_list *rules, const struct endpoint *target)
{
    vec_each(rule, rules)
        if (rule_allows(rule, target))
            return true;
    return false;
}

bool rules_allow_address(const rule_list *rules, const struct in6_addr *address, uint16_t port)
{
    vec_each(rule, rules)
        if (covers_port(rule, port) && covers_address(rule, address))
            return true;
    return address_is_public(address);
}
