/* Copies of the host's files, shared by all sandboxes of a store. Each is made once, and is
 * hard-linked into the blob directories that need it. */
#pragma once

#include <sys/stat.h>

#include "store/blob_dir.h"

/* Gives a blob directory, under `name`, the content of a file of the host. `fd` may be an O_PATH
 * handle. */
int host_copy_link(int fd, const char *path, const struct stat *status, struct blob_dir *blob_dir,
                   const char *name);
/* Removes those that no blob directory has had for this long. */
void host_copies_sweep(time_t seconds);
