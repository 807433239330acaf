/* Starts init as a child of the keeper, in new namespaces.
 *
 * Only clone can do that, but the keeper has threads, and only the C library's fork leaves malloc
 * and stdio fit for use in the child. So the keeper forks a starter, which has one thread. That
 * clones init as its sibling, lends it its own memory so that no page table is copied a second
 * time, reports the pid and ends. The keeper need not wait for any of this until it has made the
 * mounts. */
#pragma once

#include "jail/jail.h"

/* Sets `starter` and `control`. */
int starter_fork(struct jail *jail, const struct jail_spec *spec);
/* Sets `init` and `pidfd`, and reaps the starter. */
int starter_finish(struct jail *jail);
