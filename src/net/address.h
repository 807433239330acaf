/* IP addresses, and which of them are public. Each is held as IPv6, so that no check can be passed
 * by writing an IPv4 address in another form. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

/* IPv4 comes mapped. Returns false for a name. "localhost" counts as 127.0.0.1. */
bool host_address(const char *host, struct in6_addr *address);
struct in6_addr address_of(const struct sockaddr *socket);
bool address_is_loopback(const struct in6_addr *address);
bool address_is_public(const struct in6_addr *address);
