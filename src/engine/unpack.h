/* Reads the records of an archive, which may be foreign or damaged, into objects. */
#pragma once

#include "engine/archive.h"
#include "store/stream.h"

int unpack_preface(struct stream_end *stream, struct preface *preface);
/* Reads to the end. Large files go to a new stash in `parent`, under names of ours. */
int unpack_cargo(struct stream_end *stream, const struct preface *preface, struct checkpoint *since,
                 int parent, uint64_t size_limit, struct cargo *cargo);
