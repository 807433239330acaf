/* A capture for a review, which does not read what the review leaves out: node_modules, a cache in
 * home, or all but the one path that was named. */
#pragma once

#include "fs/compare/selection.h"
#include "fs/mount/files.h"

/* In the state, such a file or directory is `unread`. So the state can be
 * compared under the same selection, and must not be restored. */
int files_capture_selected(struct files *files, const struct selection *selection,
                           struct file_state *state);
/* The same for one path, with all below it. Gives -E2BIG rather than read more than `most` bytes.
 */
int files_capture_path(struct files *files, const char *path, off_t most, struct file_state *state);
/* The mounted volumes as they are. No node from it may outlive `room`. */
struct tree_view view_of_mounts(struct files *files, struct blob_dir room[VOLUME_MAX]);
