/* The parts of the host that a sandbox sees read-only. A read-only mount does not keep a program
 * from connecting to a socket or opening a FIFO in it. So the host's system directories are
 * shown through an overlay where they can be, in which neither leads anywhere. */
#pragma once

#include "jail/jail.h"

/* Rootless, the host's top-level directories. */
int host_view_share_system(int host_root, int root, const string_list *hidden);
/* Whether one of those is shown by a plain mount. */
bool host_view_stays_live(const char *name);
/* What the policy shows and hides, and the files that stand in for the host's. */
int host_view_adjust(int root, const struct jail_spec *spec);
