/* Lets a jail whose processes have ended serve as a new one.
 *
 * Processes without capabilities can still leave marks on it: on init, whose limits and priority
 * they can lower for all later commands, on the network, and on the kernel's filesystems. None of
 * these can be taken back. So a jail is described before anything runs in it, and is used again
 * only if its description is still the same. */
#pragma once

#include "jail/jail.h"

/* Appends to `description`. The jail has no process but init, and the keeper no socket in it. */
int jail_describe(const struct jail *jail, buffer *description);
/* Appends a file's identity, and what shows any change to it. */
int describe_entry(int dir, const char *name, buffer *description);
/* Gives an empty jail the `name` and `last_pid` of a spec. */
int jail_renew(const struct jail *jail, const char *name, pid_t last_pid);
/* Makes each overlay inside forget the names that it has looked up on the host. */
int jail_look_again(const struct jail *jail);
