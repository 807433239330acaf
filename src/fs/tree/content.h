/* The content of regular files: saving it, and writing it back.
 *
 * A small file's bytes are in its node. A larger one is a map of pages. A very large one is a file
 * in a blob directory, made by reflink where the filesystem can, with pages for the blocks that
 * differ from it. So what is stored follows the change on any filesystem. */
#pragma once

#include "fs/tree/node.h"

enum { CONTENT_SMALL = 8192, CONTENT_LARGE = 4 << 20 };

/* Where content goes. The blob directory, for very large files, is made on first use. */
struct blobs {
    struct store *store;
    struct blob_dir *blob_dir;
    unsigned count;
};

/* Reads the file at `fd` into its node, and shares what it can with `earlier`. `real` is the file
 * under the overlay, or -1. */
int content_save(struct node *node, int fd, int real, const struct node *earlier,
                 struct blobs *blobs);
/* A node for the regular file at that path, or NULL. */
struct node *content_in(struct blob_dir *blob_dir, const char *path);
/* Whether two nodes are known to have the same content, without reading a file. */
bool content_same(const struct node *a, const struct node *b);

/* For nodes that are just a file in a blob directory. The comparison returns 1 if they are equal.
 */
int content_open(const struct node *node);
int content_compare(const struct node *a, const struct node *b);

/* `source` is what content_open would give, or -1. */
int content_fill_from(int fd, const struct node *node, int source);
static inline int content_fill(int fd, const struct node *node)
{
    return content_fill_from(fd, node, -1);
}
/* Writes only the blocks that differ. `fd` is open for reading too. */
int content_overwrite(int fd, const struct node *from, const struct node *to);
