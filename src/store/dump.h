/* Writes a manifest, and the records that it reaches and that have no place yet. They are laid out
 * at once, and checksummed and written in the background. One dump is under way at a time. */
#pragma once

#include "base/worker.h"
#include "store/packs.h"

/* Records that have been laid out for one pack, and are yet to be written. */
struct batch {
    struct store *store;
    enum lane lane;
    int pack, result;
    uint64_t number, start, end;
    VEC(struct pending) records;
    buffer heads, manifest;
    char *block;
};

struct dump {
    struct batch background;
    struct worker writer;
    struct remembered *parts; /* recent parts by their hashes, so that equal ones are stored once */
};

void dump_init(struct store *store);
void dump_free(struct store *store);

/* Finish it even on failure. A small one is written before this returns. */
int dump_start(struct store *store, part_visitor *visit, void *root);
/* Readable when it can be finished without waiting; -1 if it can be at once. */
int dump_event(struct store *store);
/* Replaces `manifest` by the one that was written. After a failure no place that it gave is good.
 */
int dump_finish(struct store *store, buffer *manifest);

/* Writes one part, which has no parts within, and what it reaches, beside a dump that is under way.
 * Gives -EINPROGRESS if it needs a record of that dump. */
int dump_directly(struct store *store, part_visitor *visit, void *part, uint64_t *place);

/* About how much disk the pages in memory are still to take, and how much this many would. */
uint64_t dump_bytes_owed(const struct store *store);
uint64_t dump_bytes_for(uint64_t pages);

/* For when records are about to be collected. */
void dump_forget_parts(struct store *store);

/* Reads a manifest, or a lazy part. Objects that are in memory are used as they are. */
int load_manifest(struct store *store, const char *name, part_visitor *visit, void *root);
int load_part(struct store *store, uint64_t place, part_visitor *visit, void *part);
