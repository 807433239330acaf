/* Container images. Each layer is unpacked once, as a blob directory named for its content, and
 * lives for as long as an image or a volume set has a link to its mark. An image is a directory
 * with those links and a JSON record: name, layers, fingerprint, env, user, cwd, entrypoint and
 * cmd. */
#pragma once

#include <jansson.h>

#include "base/scope.h"

/* `fd` is a tar file of any of the three kinds, or the directory of an OCI layout. */
int image_import(int fd, const char *name);
int image_find_record(const char *name, json_t **record);
int image_list(json_t *records);
int image_remove(const char *name);

/* Links the layers' marks into `holder`, and appends the paths that an overlay takes. */
int image_hold_layers(const string_list *layers, int holder, string_list *paths);
/* Deletes the layers that nothing holds. */
void image_sweep(void);
