/* Tells by stat alone that an entry of the host is as it was when it was copied.
 *
 * A stamp is a hash of an entry's path and status, with its inode and ctime. It may be kept only if
 * each change after the copy was begun is sure to alter it. That is not so if
 *
 * - the ctime is not older than the clock's tick in which we began, so that another change could
 *   have the same;
 * - the entry lies on another filesystem than the top;
 * - somebody has the file open for writing just before it is read. A write sets the times before it
 *   moves its data, and a store into a mapped page that is dirty already sets none. */
#pragma once

#include "fs/tree/walk.h"

struct stamped {
    char *name;
    uint64_t stamp; /* never 0 */
    uint64_t inode; /* a hash of it, if it has several names; else 0 */
    off_t size;
    uint64_t bytes; /* on disk */
    mode_t mode;
    bool is_settled; /* neither of the first two cases holds */
    VEC(struct stamped) children;
};

typedef VEC(uint64_t) stamp_list;

/* Whether the filesystem moves ctime at each change, and whether we may ask for leases there. */
bool stamps_work_in(int dir);
uint64_t stamp_of(const char *path, const struct stat *status);
/* For the third case. SIGIO must be ignored, which tells of a writer that comes just then. */
bool file_has_no_writer(int fd);

/* Examines all that a walk's base shows, on a thread for each core. `began` is of the coarse
 * clock. Free `top` even on failure. */
int stamped_read(struct stamped *top, const struct walk *source, struct timespec began);
void stamped_free(struct stamped *entry);
