/* Descriptions, by which recycling tells that nothing has changed: bytes that are only compared.
 * The functions append, and fail for what is too large to be worth describing. */
#pragma once

#include <jansson.h>

#include "fs/mount/files.h"

/* All that a process could have changed of the files, even by reading them. */
int describe_files(const struct files *files, buffer *description);
/* What a new sandbox and its jail take from the host, as far as the request tells. */
int describe_origin(const struct origin *origin, const json_t *policy, buffer *description);
/* The rest of that: what home's front was made from, and what is covered or stood in for. */
void describe_volumes(const struct volume_set *volumes, buffer *description);
