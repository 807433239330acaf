/* Writes one directory entry from its node. The order matters: a write or a change of owner
 * makes the kernel drop set-id bits and capabilities. So the content comes first, then the
 * owner, the extended attributes and the mode, and last the time. */
#pragma once

#include "fs/tree/node.h"

/* The path at which a link group was first seen, or NULL, which remembers this one. `links` is
 * freed with tdestroy and free. */
const char *link_first(void **links, uint64_t group, const char *path);
/* Creates anything but a directory. `source` is as for content_fill_from. */
int entry_create_from(int dir, const struct node *node, int source);
static inline int entry_create(int dir, const struct node *node)
{
    return entry_create_from(dir, node, -1);
}
/* Sets owner, attributes, mode and time. `from` is what the entry has, or NULL for a new one. */
int entry_finish(int dir, const struct node *from, const struct node *to);
