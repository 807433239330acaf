/* Decides when a sandbox is dumped, synced and collected.
 *
 * A change reaches the disk in three stages, none of which waits for the next. The journal and the
 * resume record have it before its request is answered. A dump writes a manifest that has it, in
 * the background and half a second later. A sync makes that manifest outlive a power cut. */
#pragma once

#include "engine/persist/cache.h"
#include "engine/persist/resume_record.h"
#include "store/collect.h"

struct sandbox;

struct saver {
    int64_t dump_at, sync_at; /* monotonic; 0 if nothing is due */
    int64_t retry_at;         /* after a failure, no dump is started in the background until then */
    bool is_dumping, is_partial, is_syncing;
    bool is_stale; /* the written manifest lacks something */
    uint64_t dumping_number, syncing_number;
    buffer manifest;   /* the last that was written */
    uint64_t refusals; /* the serial of the last that it has noted */
    struct recorder recorder;
    struct cache cache;
    char stopped_at[ID_LENGTH + 1]; /* in the manifest of one that was stopped: where it was then */
};

#define SAVER_NONE ((struct saver){.recorder.fd = -1})

/* How long a change waits, in milliseconds. Processes that are dropped by then are never written.
 */
enum { SAVE_AT_ONCE = 0, SAVE_SOON = 500, SAVE_IDLE = 10000 };

/* Notes a change that the next manifest should have. */
void saver_note(struct saver *saver, int delay);
/* Before a checkpoint's id is given out: writes its files, and claims disk for its processes. */
int saver_accept(struct sandbox *sandbox, struct checkpoint *checkpoint);
/* Takes that back, for one whose files are to be captured anew. */
int saver_withdraw(struct sandbox *sandbox, struct checkpoint *checkpoint);
/* Starts a dump, if one is wanted and none is under way. */
void saver_hurry(struct sandbox *sandbox);
/* Return once all is written, and once all is durable. */
int saver_write(struct sandbox *sandbox);
int saver_sync(struct sandbox *sandbox);
/* Begins to make all durable, in the background. */
void saver_start_sync(struct sandbox *sandbox);
/* After that, gives back the disk that dropped checkpoints took. It waits for what is left. */
int saver_collect(struct sandbox *sandbox, enum unsharing unsharing);
/* Before a fork or a stop. In a line of keepers that are each soon replaced by the next, none would
 * get to collect in the background. */
void saver_collect_if_overdue(struct sandbox *sandbox);
/* Makes room in memory for another checkpoint, and waits for the disk if that is far behind. */
int saver_make_room(struct sandbox *sandbox);

/* For the keeper's loop: descriptors to wait on, and a step that returns when the next is due. */
void saver_events(const struct sandbox *sandbox, int events[2]);
int64_t saver_step(struct sandbox *sandbox);
/* Waits for the work under way, and starts none. */
void saver_quiesce(struct sandbox *sandbox);
/* For a forked keeper, whose parent has written all. */
struct saver saver_for_fork(struct saver *parent);
