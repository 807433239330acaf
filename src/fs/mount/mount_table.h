/* What a process's table of mounts says. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether all that the process sees at and below `path` is of one mount, which is at `point`. */
bool mount_alone_shows(pid_t pid, const char *point, const char *path);
