/* A fork's policy: its parent's without the published ports, where each key that is given replaces
 * the parent's.
 *
 * The proxy has one set of secrets and one upstream, and rules come with each connection. So a fork
 * shares its parent's proxy if it has the same secrets and upstream, and lets go of it if it needs
 * none. Else its client has the daemon start one; see revision.h. */
#pragma once

#include "engine/policy/confinement.h"

struct fork_policy {
    json_t *policy;        /* NULL if it is the parent's in all */
    int proxy, values;     /* what its client has brought, or -1; not ours to close */
    const char *authority; /* of that proxy, or "" */
};

#define FORK_POLICY_NONE ((struct fork_policy){.proxy = -1, .values = -1, .authority = ""})

/* In `given`, null takes a key away. "allow" and "env" add to the parent's if `extended` has them
 * as flags: then they hold only what comes with a secret or the ssh-agent. Gives NULL for a policy
 * that is the parent's. */
json_t *fork_policy_derive(const json_t *parent, const json_t *given, const json_t *extended);
/* What proxy_start_for needs, if the parent's proxy will not do. Else NULL. */
json_t *fork_policy_lacks_proxy(const struct confinement *parent, const struct fork_policy *own);
/* In the fork, before it has an instance. */
int fork_policy_adopt(struct confinement *confinement, const struct location *location,
                      const struct fork_policy *own);
