/* Which addresses count as public, and what a rule covers. Nothing here opens a socket. */
#include "check.h"
#include "net/rules.h"

static bool is_public(const char *text)
{
    struct in6_addr address;
    CHECK(host_address(text, &address));
    return address_is_public(&address);
}

static bool allows(char *rule, const char *text)
{
    scoped(rules_free) struct rules rules = {0};
    struct endpoint target;
    CHECK(rules_parse(&(string_list){&rule, 1, 0}, &rules.allowed) == 0);
    return endpoint_parse(text, strlen(text), &target) && rules_allow(&rules, &target);
}

/* Each step is "+RULE" or "-RULE". The target is a name that resolves to 203.0.113.1. */
static bool allows_after(char *const *steps, const char *text)
{
    scoped(rules_free) struct rules rules = {0};
    struct endpoint target;
    struct in6_addr address;
    for (; *steps; steps++) {
        auto_vec rule_list rule = {0};
        CHECK(rules_parse(&(string_list){&(char *){*steps + 1}, 1, 0}, &rule) == 0);
        (**steps == '+' ? rules_add_allowed : rules_add_denied)(&rules, rule.at);
    }
    CHECK(endpoint_parse(text, strlen(text), &target) && host_address("203.0.113.1", &address));
    return rules_allow(&rules, &target) && rules_allow_address(&rules, &address, target.port);
}
#define AFTER(text, ...) allows_after((char *[]){__VA_ARGS__, NULL}, text)

static void check_denials(void)
{
    CHECK(!AFTER("a.test:22", "+a.test:22", "-a.test") && AFTER("a.test:80", "+a.test", "-b.test"));
    CHECK(!AFTER("a.test:443", "+*", "-a.test") && AFTER("b.test:443", "+*", "-a.test"));
    CHECK(!AFTER("a.test:80", "+a.test", "-a.test:80") &&
          AFTER("a.test:443", "+a.test", "-a.test:80"));
    CHECK(AFTER("a.test:80", "+a.test", "-a.test:80", "+a.test"));
    CHECK(!AFTER("a.test:80", "+a.test", "-*") && AFTER("a.test:80", "-*", "+a.test"));
    CHECK(!AFTER("a.test:80", "-a.test", "+*.test") && !AFTER("a.test:80", "+a.test", "-*.test"));
    CHECK(AFTER("a.test:80", "+*", "-*.test", "+a.test:80") &&
          !AFTER("a.test:443", "+*", "-*.test", "+a.test:80"));
    CHECK(!AFTER("a.test:80", "+a.test", "-203.0.113.1") &&
          AFTER("a.test:80", "+a.test", "-203.0.113.1", "+203.0.113.1:80"));
}

int main(void)
{
    check_denials();
    static const char *const closed[] = {
        "0.0.0.0",        "127.9.9.9",       "10.1.2.3",    "172.16.0.1",
        "172.31.255.255", "192.168.1.1",     "169.254.1.1", "100.64.0.1",
        "224.0.0.1",      "255.255.255.255", "::",          "::1",
        "fe80::1",        "fd00::1",         "ff02::1",     "::ffff:10.0.0.1",
        "64:ff9b::a00:1", "2002:a00:1::"};
    for (size_t i = 0; i < COUNT(closed); i++)
        CHECK(!is_public(closed[i]));
    CHECK(is_public("203.0.113.1") && is_public("172.32.0.1") && is_public("2001:db8::1"));
    CHECK(allows("a.test", "A.Test.:443") && allows("a.test", "a.test:80") &&
          !allows("a.test", "a.test:22"));
    CHECK(allows("a.test:22", "a.test:22") && !allows("a.test:22", "a.test:443") &&
          !allows("a.test", "b.a.test:443"));
    CHECK(allows("*.a.test", "c.b.a.test:443") && !allows("*.a.test", "a.test:443") &&
          !allows("*.a.test", "ba.test:443"));
    CHECK(allows("*", "a.test:443") && !allows("*", "10.0.0.1:443") &&
          !allows("*", "localhost:443") && !allows("a.test", "a.test:65979"));
    CHECK(allows("[::1]:7", "[0::1]:7") && allows("localhost:7", "127.0.0.1:7") &&
          !allows("a.test", "a.test@b.test:443"));
    return 0;
}
