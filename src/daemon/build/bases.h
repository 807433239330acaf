/* Which images of the store a Dockerfile may start from or copy from.
 *
 * Only buildah reads a Dockerfile in full. This takes each word of the lines that can name an
 * image, and of the build's arguments, so it may find more than are used. That costs only time. */
#pragma once

#include <jansson.h>

#include "base/scope.h"

/* Appends their names. */
int bases_find(const char *dockerfile, const json_t *arguments, string_list *names);
