/* Which hosts and ports a sandbox may reach. A name is checked twice: as it is written, and then
 * for each address that it resolves to. An address that is not public must have a rule of its
 * own, so that an allowed name cannot lead to the host's own network.
 *
 * A denial wins over each allowance but those that lie within it. Denying takes those away, so any
 * that is there has been made since, as an exception. */
#pragma once

#include <jansson.h>

#include "base/scope.h"
#include "net/address.h"

enum { HOST_MAX = 253 };

/* A name in lower case, or an address without brackets. */
struct endpoint {
    char host[HOST_MAX + 1];
    uint16_t port; /* 0 if none was given */
};

/* A host may be "*.example.org", for any name below that, or "*". Port 0 means 80 and 443. */
typedef VEC(struct endpoint) rule_list;

struct rules {
    rule_list allowed;
    rule_list denied; /* here port 0 means every port, and "*" every host */
};

/* HOST, HOST:PORT or [ADDRESS]:PORT. Returns false for anything else. */
bool endpoint_parse(const char *text, size_t size, struct endpoint *endpoint);
/* In the form that --allow takes, in a string that lives until the end of the enclosing block. */
#define ENDPOINT_TEXT(endpoint) endpoint_text((char[HOST_MAX + 16]){0}, endpoint)
char *endpoint_text(char *to, const struct endpoint *endpoint);

/* What a user would type to allow it in a sandbox. The caller frees it. */
char *endpoint_command(const char *sandbox, const struct endpoint *endpoint);

int rules_parse(const string_list *texts, rule_list *rules);
/* From its "allow" and "deny". */
int rules_of_policy(const json_t *policy, struct rules *rules);
/* A list of texts, as rules_parse takes them. */
json_t *rules_json(const rule_list *rules);
void rules_assign(struct rules *to, const struct rules *from);
void rules_free(struct rules *rules);
void rules_add_allowed(struct rules *rules, const struct endpoint *rule);
void rules_add_denied(struct rules *rules, const struct endpoint *rule);
/* Returns a file in memory, in which they go to the proxy. */
int rules_write(const struct rules *rules);
int rules_read(int fd, struct rules *rules);

bool rule_covers_host(const struct endpoint *rule, const char *host);
bool rule_allows(const struct endpoint *rule, const struct endpoint *target);
/* A target with port 0 asks whether any port is allowed. */
bool rules_allow(const struct rules *rules, const struct endpoint *target);
/* For what an allowed name resolves to: a public address that is not denied, or one that is allowed
 * itself. */
bool rules_allow_address(const struct rules *rules, const struct in6_addr *address, uint16_t port);
