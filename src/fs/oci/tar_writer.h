/* Writes nodes as a tar in the pax format, which keeps nanoseconds and extended attributes. A path
 * is "" for the top, and else "/a/b". */
#pragma once

#include "fs/tree/node.h"

struct tar_writer {
    struct archive *archive;
    void *links;
};

/* Free it even on failure. One that was not finished is left without its end. */
int tar_writer_start(struct tar_writer *writer, int fd);
int tar_writer_finish(struct tar_writer *writer);
void tar_writer_free(struct tar_writer *writer);

/* A directory's children are not written, nor is a socket, which a tar cannot hold. */
int tar_put(struct tar_writer *writer, const char *path, const struct node *node);
/* These hide what the layers below have at a path, and in a directory. */
int tar_put_whiteout(struct tar_writer *writer, const char *path);
int tar_put_opaque(struct tar_writer *writer, const char *path);

/* Writes a whole tar of a directory, which may be an overlay's layer. */
int tar_write_dir(int fd, int dir);
