/* Describes a sandbox's files as they are now, by looking through its own mounts.
 *
 * The keeper may see more in /proc than a command may, such as what init has open. So no directory
 * there is listed, and no link is read. */
#pragma once

#include <jansson.h>

#include "base/scope.h"

enum { ENTRIES_MAX = 200000, ENTRIES_DEPTH_MAX = 256 };

struct entry_query {
    int root;
    const char *path; /* absolute, inside */
    int depth;        /* 0 for the entry itself, and else that many levels below it */
    size_t most;      /* more entries give -E2BIG */
    /* If not -1, each directory is watched by this inotify instance before it is read, and its row
     * has the number of the "watch". The top is then listed too. */
    int inotify;
    uint32_t events;
    bool only_dirs;
};

/* Appends a JSON list, with parents first and names in order. */
int entries_describe(const struct entry_query *query, buffer *text);
/* Replaces those extended attributes of a file that begin with "user." and `prefix`. */
int entries_annotate(int root, const char *path, const char *prefix, json_t *values);
