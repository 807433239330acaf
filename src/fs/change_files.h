/* A list of changes as the files of a directory. */
#pragma once

#include "fs/changes.h"

int changes_write(const change_list *changes, int dir);
/* Reads any version of the format, and returns which it is. Large versions refer to the stash. */
int changes_read(change_list *changes, struct stash *stash);
