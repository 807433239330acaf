/* Descriptions, by which recycling tells that nothing has changed: bytes that are only compared.
 * The functions append, and fail for what is too large to be worth describing. */
#pragma once

#include <jansson.h>

#include "fs/mount/files.h"

/* All that a process could have changed of the files, even by reading them. */
int describe_files(const struct files *files, buffer *description);
/* What a create takes from the host once and for all, but for home's front and the sockets. */
int describe_origin(const struct origin *origin, const json_t *policy, buffer *description);
/* What home's front was last made from. */
void describe_front(const struct volume_set *volumes, buffer *description);
