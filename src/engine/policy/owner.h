/* The process with which a sandbox ends.
 *
 * A pidfd tells of its end, whoever has inherited its descriptors. So that a later keeper or daemon
 * can tell too, it is on record by its pid, the inode of its pidfd, our pid namespace and the boot.
 * Every doubt counts as alive: before Linux 6.9 all pidfds have one inode, and a pid of another
 * namespace means nothing here. */
#pragma once

#include <jansson.h>

/* The record of the process at the other end of a unix socket. */
int owner_identify(int socket, json_t **owner);
/* Returns a pidfd, -ESRCH if it has ended, or -ENOENT if there is none that we could watch. */
int owner_open(const json_t *owner);
