/* Runs buildah for one build, and imports what it made. */
#pragma once

#include <jansson.h>

/* For pid 1 of a namespace, whose mounts it changes. `scratch` names a directory among the layers.
 * The order has the `image`, the absolute paths of `context` and `dockerfile`, a list of
 * `arguments`, and may have a `target` and `verbose`. */
int buildah_build(const json_t *order, const char *scratch);
