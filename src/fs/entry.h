/* Writes one directory entry from its node. */
#pragma once

#include "fs/node.h"

/* Creates anything but a directory. `source` is open on the content of an unread node. */
int entry_create(int dir, const struct node *node, int source);
/* Gives a regular file the content of `to` and keeps its inode. */
int entry_overwrite(int dir, const struct node *from, const struct node *to, int source);
/* Sets owner, attributes, mode and time. `from` is what the entry has, or NULL for a new one. */
int entry_finish(int dir, const struct node *from, const struct node *to);
