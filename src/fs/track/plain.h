/* Finds the large directories of an upper that are as they look: nothing below them merges with a
 * lower directory or has a second name. A layer can keep those without reading their entries. */
#pragma once

#include <sys/types.h>

#include "base/scope.h"

typedef VEC(ino_t) inode_list;

/* It reads only directories, and returns how many names it met. */
size_t plain_dirs_find(int uppers, const char *xattr_prefix, inode_list *found);
bool plain_dirs_have(const inode_list *found, ino_t inode);
