/* A manifest is the record from which all others of a sandbox are reached. It is a file of its own,
 * published by rename. The written one is good for as long as the page cache is; the durable one
 * and all that it reaches are on the disk. */
#pragma once

#include "store/codec.h"

#define MANIFEST_WRITTEN "manifest"
#define MANIFEST_DURABLE "manifest.durable"

enum { STORE_VERSION = 2 };

/* Appends a codec's record as the content of a manifest file. */
void manifest_pack(const struct codec *codec, buffer *file);
int manifest_unpack(const buffer *file, struct codec *codec);
int manifest_read(const struct store *store, const char *name, struct codec *codec);
/* Fit for a worker. */
int manifest_publish(const struct store *store, const char *name, const buffer *file, bool sync);
