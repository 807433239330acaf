/* Reads the records of an archive, which may be foreign or damaged, into objects. */
#pragma once

#include "engine/archive/archive.h"
#include "store/stream.h"

int unpack_summary(struct stream_end *stream, struct archive_summary *summary);
/* Reads to the end. Large files go to a new blob directory of the store, under names of ours. */
int unpack_contents(struct stream_end *stream, const struct archive_summary *summary,
                    struct checkpoint *since, struct store *store, uint64_t size_limit,
                    struct archive_contents *contents);
