/* Reading and changing a volume's tree by path, where a walk would visit all that differs. */
#pragma once

#include "fs/volume/volume_set.h"

/* The entry at a path such as "/a/b", or an absent node. A NULL tree is the base itself. */
int tree_entry(struct blob_dir *base, const struct node *tree, const char *path, struct node **ret);
/* Replaces `*tree` by one that has this entry. A directory keeps what it held. */
int tree_put(struct blob_dir *base, struct node **tree, const char *path, const struct node *node);

/* The volumes of a state, of a live sandbox or of the host, by absolute path. It owns nothing. */
struct tree_view {
    const struct volume_set *volumes;
    struct blob_dir *bases[VOLUME_MAX];
    const struct node *trees[VOLUME_MAX];
};

struct tree_view view_of_state(const struct volume_set *volumes, const struct file_state *state);
/* Never NULL: what cannot be examined, and all outside the snapshots, is absent. */
struct node *view_entry(const struct tree_view *view, const char *dir, const char *name);
/* Whether there is such a regular file, of at most `most` bytes. */
bool view_read(const struct tree_view *view, const char *dir, const char *name, off_t most,
               buffer *content);
