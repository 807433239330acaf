/* What the kernel says of the unix sockets of a frozen sandbox. It is asked about all at once,
 * since it searches through all for one. */
#pragma once

#include "base/index.h"
#include "jail/jail.h"

#include <linux/unix_diag.h>

/* It is read at the first need. */
struct unix_diag {
    buffer messages;
    struct index by_inode; /* offsets, plus one */
};

struct diagnosis {
    uint32_t state, peer, shutdown;
    struct unix_diag_rqlen queues;
    struct {
        const uint32_t *at;
        size_t count;
    } callers; /* of a listener: the inodes that wait to be accepted */
};

int unix_diag_find(struct unix_diag *diag, const struct jail *jail, ino_t inode,
                   struct diagnosis *found);
void unix_diag_free(struct unix_diag *diag);
