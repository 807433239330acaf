#include "net/rules.h"

#include <arpa/inet.h>
#include <ctype.h>

#include "base/io.h"

static struct in6_addr mapped(const void *four)
{
    struct in6_addr address = {.s6_addr = {[10] = 0xff, 0xff}};
    memcpy(address.s6_addr + 12, four, 4);
    return address;
}

bool host_address(const char *host, struct in6_addr *address)
{
    struct in_addr four;
    if (inet_pton(AF_INET, strcmp(host, "localhost") == 0 ? "127.0.0.1" : host, &four) == 1)
        return *address = mapped(&four), true;
    return inet_pton(AF_INET6, host, address) == 1;
}

struct in6_addr address_of(const struct sockaddr *socket)
{
    return socket->sa_family == AF_INET ? mapped(&((const struct sockaddr_in *)socket)->sin_addr)
                                        : ((const struct sockaddr_in6 *)socket)->sin6_addr;
}

bool address_is_loopback(const struct in6_addr *address)
{
    return IN6_IS_ADDR_LOOPBACK(address) ||
           (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[12] == 127);
}

static bool four_is_public(const uint8_t *bytes)
{
    /* This host, private, shared, link-local, special, multicast and reserved; then Azure's
     * metadata. */
    static const struct {
        uint32_t first;
        int bits;
    } closed[] = {{0x00000000, 8},  {0x7f000000, 8},  {0x0a000000, 8},  {0xac100000, 12},
                  {0xc0a80000, 16}, {0x64400000, 10}, {0xa9fe0000, 16}, {0xc0000000, 24},
                  {0xc6120000, 15}, {0xe0000000, 3},  {0xa83f8110, 32}};
    uint32_t address =
        (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
    for (size_t i = 0; i < COUNT(closed); i++)
        if ((address ^ closed[i].first) >> (32 - closed[i].bits) == 0)
            return false;
    return true;
}

/* Of IPv6, only 2000::/3 is global. NAT64 and 6to4 carry an IPv4 address, and Teredo hides one. */
bool address_is_public(const struct in6_addr *address)
{
    static const uint8_t nat64[12] = {0, 0x64, 0xff, 0x9b}, teredo[4] = {0x20, 1};
    const uint8_t *bytes = address->s6_addr;
    if (IN6_IS_ADDR_V4MAPPED(address) || memcmp(bytes, nat64, sizeof nat64) == 0)
        return four_is_public(bytes + 12);
    if (bytes[0] == 0x20 && bytes[1] == 2)
        return four_is_public(bytes + 2);
    return bytes[0] >> 5 == 1 && memcmp(bytes, teredo, sizeof teredo) != 0;
}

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
