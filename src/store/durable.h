/* Makes a written manifest durable, in the background: it checksums new blob directories, syncs
 * them and the packs, and then publishes the manifest under its durable name. */
#pragma once

#include "base/scope.h"
#include "base/worker.h"

struct store;

struct durable {
    struct worker syncer;
    buffer manifest;
    uint64_t first_pack, last_pack; /* those that may have grown since the last sync */
    uint64_t next_first_pack;
    bool is_rooted; /* the directories that lead to the sandbox's have been synced */
};

void durable_init(struct durable *durable);
void durable_become_fork(struct durable *durable);
void durable_free(struct durable *durable);

int durable_start(struct store *store, const buffer *manifest);
/* Readable when it has ended; -1 if none is under way. */
int durable_event(struct store *store);
int durable_finish(struct store *store);
