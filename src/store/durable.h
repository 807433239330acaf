/* Makes a written manifest durable, in the background: it checksums new blob directories, syncs
 * them and the packs, and then publishes the manifest under its durable name. */
#pragma once

#include "base/scope.h"

int durable_start(const buffer *manifest);
/* Readable when it has ended; -1 if none is under way. */
int durable_event(void);
int durable_finish(void);
