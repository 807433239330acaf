/* Makes one directory that shows some directories of the host's home, live, and no other name.
 *
 * As root an overlay's redirects would do, but rootless there are none, and a layer shows no mount.
 * This uses how overlayfs caches instead. The inode of a merged directory is found by its topmost
 * lower directory, and keeps the others that it was first looked up with. So an empty directory in
 * a scratch layer is looked up where it merges with the host's, held open, and moved in the scratch
 * layer to a parent that merges with nothing. Looked up there, it still has the host's beneath it.
 *
 * A kernel that did otherwise would show it empty, and never more. That is checked, and home is
 * then mounted piece by piece; see fs/mount/overlay.c. */
#pragma once

#include <sys/types.h>

#include "base/scope.h"

struct graft {
    char *path;
    int held;
    ino_t hosts; /* the host's directory when it was joined, or 0 for none */
};

struct grafts {
    int scratch; /* a tmpfs: the top layer of `mount`, over the host's home */
    int mount;
    char root[32]; /* the name in `mount` of the directory that shows them */
    VEC(struct graft) all;
};

#define GRAFTS_NONE ((struct grafts){.scratch = -1, .mount = -1})

/* Once `scratch` and `mount` are set. Paths are within home. Returns the directory that shows them.
 */
int grafts_start(struct grafts *grafts, int home, const string_list *paths);
/* Joins those that are new. The mounts must have dropped what they cache. */
int grafts_add(struct grafts *grafts, int home, const string_list *paths);
void grafts_release(struct grafts *grafts);
/* Lets go of those whose directory the host has removed or replaced. Returns whether there are
 * any. Once the mounts have dropped what they cache, grafts_renew joins them again. */
bool grafts_drop_stale(struct grafts *grafts, int home);
void grafts_renew(struct grafts *grafts, int home);
