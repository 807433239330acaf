/* The private copy of a workspace, which becomes a base of the family. */
#pragma once

#include "fs/family.h"

/* Of a path below the user's "/", and of a tree from an archive. Both add to the state that a new
 * sandbox starts from. */
int snapshot_take(struct family *family, int root, const char *path, struct file_state *start);
int snapshot_add(struct family *family, const char *path, const struct node *tree,
                 struct file_state *start);
