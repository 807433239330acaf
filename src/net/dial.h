/* The proxy's connections to servers, straight or through the upstream proxy. */
#pragma once

#include "net/upstream.h"

/* Before any thread. It must last. */
void dial_configure(const struct upstream *upstream);
/* The credentials for the upstream proxy, which may be "", if the way leads through it, or NULL. */
const char *dial_upstream_for(const struct endpoint *target);
/* For the sandbox. Gives -EACCES, and the rule that is lacking, for what is not allowed. Without
 * `tunnel`, the connection may be one to the upstream proxy itself. */
int dial_allowed(const struct rules *rules, const struct endpoint *target, bool tunnel,
                 struct endpoint *lacking);
/* For a request of the proxy's own, which no rule limits. */
int dial_own(const struct endpoint *target);
/* Bounds how long a blocking call on the socket waits. */
void socket_be_patient(int fd);
/* A socket that does not block, and listens at an address or begins to connect to it. Keepers use
 * it too. */
int socket_at(const char *host, uint16_t port, int type, bool binds);
