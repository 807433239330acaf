/* Reading and comparing versions of an entry, wherever their content lies. */
#pragma once

#include "fs/tree/content.h"

/* A regular file's content as a file to read, or in memory with a NUL after it. */
int version_open(const struct node *node);
int version_read(const struct node *node, buffer *content);
/* Appends that of a file of up to CONTENT_SMALL bytes. */
int version_append(const struct node *node, buffer *to);

/* These return 1, 0 or an error. The first compares type and content, and the second all but the
 * time and the owner. */
int same_content(const struct node *a, const struct node *b);
int versions_alike(const struct node *a, const struct node *b);
/* False for a very large file that would have to be written out in memory to be read. */
bool version_is_cheap(const struct node *node);
/* Saves the content of a node that stands for a file which may change or go. */
int version_keep(struct node *node, struct blobs *blobs);
