/* Container images. An image is a directory with links to the marks of its layers, and a JSON
 * record: name, layers, fingerprint, env, user, cwd, entrypoint and cmd. */
#pragma once

#include <jansson.h>

/* `fd` is a tar file of any of the three kinds, or the directory of an OCI layout. */
int image_import(int fd, const char *name);
/* The same for a layout that is trusted, with the `known` of image_write_layout. */
int image_import_with(int fd, const char *name, const json_t *known);
/* Makes an image that is `parent`, a record whose layers are held, with this tar on top. */
int image_import_layer(const json_t *parent, int fd, const char *name);
int image_name_check(const char *name);
int image_find_record(const char *name, json_t **record);
int image_list(json_t *records);
int image_remove(const char *name);
