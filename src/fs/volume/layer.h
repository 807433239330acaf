/* The lower directories of a volume: a stack of layers on its base, each showing a known tree.
 *
 * A layer is the difference between its tree and that of the layer below, written out as files
 * and whiteouts. Overlayfs does not allow a lower directory to change, so a layer never does,
 * and any number of mounts can share it. Any tree can be mounted by writing one more layer on a
 * stack that is near it. */
#pragma once

#include "fs/tree/node.h"

enum {
    LAYERS_MERGED_AT = 12, /* lookups slow with depth */
    LAYERS_MAX = 64,
};

struct layer {
    unsigned references;
    struct layer *below; /* NULL for the base itself, which has no blob directory */
    struct blob_dir *blob_dir;
    size_t volume;
    struct node *tree;
    bool thin; /* cheaper to write again than to stack upon */
    uint64_t place;
    struct store *store; /* once it has a place */
};

struct layer *layer_new(struct layer *below, struct blob_dir *blob_dir, size_t volume,
                        const struct node *tree);
struct layer *layer_hold(struct layer *layer);
void layer_release(struct layer **layer);
size_t layer_depth(const struct layer *layer);
/* The layer that one showing `tree` would be, or be written upon. */
struct layer *layer_for(struct layer *near, const struct node *tree);
/* Replaces `*layer` by one that shows `tree`, which it writes in the store if need be. */
int layer_reach(struct layer **layer, const struct node *tree, struct blob_dir *base,
                struct store *store);

/* A deep stack is merged by a child process. The layer keeps its identity, and gets shallow. */
struct merge {
    struct layer *layer; /* NULL while none is under way */
    struct blob_dir *blob_dir;
    int done; /* readable when the child has ended */
};

void merge_start(struct merge *merge, struct layer *layer, struct blob_dir *base,
                 struct store *store);
void merge_finish(struct merge *merge);
void merge_abandon(struct merge *merge);

const char *overlay_xattr_prefix(void);
const char *volume_name(size_t index);
