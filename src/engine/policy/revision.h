/* Shows the policy of a sandbox, and changes it while it runs.
 *
 * A keeper that has entered its sandbox's network cannot go back to the host's. So if it has no
 * proxy yet, its client has the daemon start one, and the proxy opens the ports to publish. */
#pragma once

#include "engine/policy/confinement.h"

/* The keys that a user can give, and "deny". It has no password, and no variable's value. */
json_t *revision_show(const struct confinement *confinement);
/* What proxy_start_for needs, if the change cannot be made without a proxy. Else NULL. */
json_t *revision_lacks_proxy(const struct confinement *confinement, const json_t *change);
/* `change` has any of "allow", "deny", "publish" and "timeout". A bad one changes nothing. */
int revision_apply(struct confinement *confinement, const json_t *change);
