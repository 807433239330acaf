/* A list of changes as the files of a directory. */
#pragma once

#include "fs/compare/changes.h"

int changes_write(const change_list *changes, int dir);
/* Reads any version of the format, and returns which it is. Large versions refer to the blob
 * directory. */
int changes_read(change_list *changes, struct blob_dir *blob_dir);
