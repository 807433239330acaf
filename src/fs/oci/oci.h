/* Reads what an OCI layout or `docker save` says of an image. */
#pragma once

#include <jansson.h>

#include "base/scope.h"

/* Gives the files of its layers, the lowest first, and adds env, user, cwd, entrypoint and cmd to
 * `record`. Returns 0 if the directory is neither kind, and else 1. */
int oci_read(int dir, string_list *layers, json_t *record);
