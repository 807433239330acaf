/* Reads the records of an archive, which may be foreign or damaged, into objects. */
#pragma once

#include "engine/archive.h"
#include "store/stream.h"

int unpack_description(struct stream_end *stream, struct description_record *description);
/* Reads to the end. Large files go to a new stash in `parent`, under names of ours. */
int unpack_cargo(struct stream_end *stream, const struct description_record *description,
                 struct checkpoint *since, int parent, uint64_t size_limit, struct cargo *cargo);
