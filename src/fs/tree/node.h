/* The saved state of a volume: a persistent tree of the entries that differ from its base.
 *
 * A name with no node is as in the base, unless its directory is opaque. Versions share their
 * unchanged subtrees, so comparing pointers finds what differs. */
#pragma once

#include <sys/stat.h>

#include "base/scope.h"
#include "fs/tree/xattrs.h"
#include "store/blob_dir.h"
#include "store/pages.h"

enum { TREE_DEPTH_MAX = 1000 };

struct node {
    struct store *store; /* once it has a place */
    uint64_t place;
    unsigned references;
    mode_t mode; /* 0: the name is absent, whatever the base has */
    uid_t uid;
    gid_t gid;
    struct timespec mtime;
    off_t size;
    uint64_t link_group; /* equal for the names of one inode; 0 for a sole name */
    bool opaque;         /* a directory that shows nothing of the base */
    bool unread;         /* a regular file whose content is not known */
    buffer xattrs;       /* see xattrs.h */
    char *target;
    /* Content; see content.h. */
    char *bytes;
    struct pages *content;
    struct blob_dir *source;
    char *source_path;
    VEC(struct node *) children; /* sorted by name */
    char name[];
};

struct node *node_new(const char *name, mode_t mode);
/* All of a node but its children. */
struct node *node_copy(const struct node *node, const char *name);
struct node *node_hold(const struct node *node);
void node_drop(struct node *node);
void node_release(struct node **node);
#define auto_node scoped(node_release)

/* Reads all of an entry but its content and children. A missing entry gives an absent node. */
int node_load(int dir, const char *name, struct node **ret);
/* Makes the node stand for a file or a directory that will not change. */
void node_refer(struct node *node, struct blob_dir *blob_dir, const char *path);
/* Reads the children of such a directory, which has none until then. Any other node is let be. */
int node_list(const struct node *dir);
/* Copies `size` bytes as its content. */
void node_set_bytes(struct node *node, const char *bytes);
/* The memory that all nodes take, pages aside. */
uint64_t nodes_total(void);
bool node_has_capabilities(const struct node *node);
bool node_same_attributes(const struct node *a, const struct node *b);

struct node *node_child(const struct node *dir, const char *name);
/* Takes over the reference to `child`. NULL removes the name's node. */
void node_put(struct node *dir, const char *name, struct node *child);
void node_share_children(struct node *dir, const struct node *from);

/* The node at a path, if the tree has one. */
struct node *node_find(const struct node *root, const char *path);

static inline bool node_is_dir(const struct node *node)
{
    return node && S_ISDIR(node->mode);
}
