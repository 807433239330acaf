/* Writes an image of the store as an OCI layout, with its layers as tars that are not compressed.
 *
 * Those are not the tars that it came in, so their fingerprint is another. The manifest says which
 * one they stand for, so that archives of the image's sandboxes can be imported beside the copy. */
#pragma once

#include <jansson.h>

/* Makes it as `subdir` of a scratch directory, which then holds the image's layers. Unless it is
 * NULL, `known` gets the name of the layer in the store for the path of each blob. */
int image_write_layout(const char *name, int scratch, const char *subdir, json_t *known);
/* Writes a tar of such a directory. */
int image_export(const char *name, int fd);
