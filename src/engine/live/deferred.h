/* All the work that an operation leaves for after its reply, and the one function that does it.
 *
 * A checkpoint or a rollback is fast partly because it replies as soon as its result is safe. What
 * is left is recorded here and nowhere else, so that no other code has to guess what may still be
 * under way. */
#pragma once

#include "engine/live/drain.h"
#include "engine/live/instance.h"

struct sandbox;

/* A checkpoint that has taken the upper directories of an instance; see seal.h. */
struct seal {
    struct checkpoint *checkpoint; /* NULL for none */
    struct blob_dir *blob_dir;
    struct file_state before;
};

struct deferred {
    struct drain drain;
    struct seal seal;
    bool lacks_mount;           /* a seal is final, but no new instance could be started on it */
    struct instance *retired;   /* has no process left, and waits to be deleted */
    struct instance *prewarmed; /* see prewarm.h */
    struct merge merge;
    struct error error; /* a failure with no client to tell, for the next request */
};

enum settling {
    /* What must come before any other request. A drain and a merge go on beside those. */
    SETTLE_FILES,
    /* Also the drain, for an operation that reads checkpoints. */
    SETTLE_MEMORY,
    /* As SETTLE_FILES, and a new try at the instance if it lacks one. Only this can fail. */
    SETTLE_INSTANCE,
};

int sandbox_settle(struct sandbox *sandbox, enum settling how);
/* Raises the error that is kept, once. */
int deferred_take_error(struct deferred *deferred);
/* When the keeper ends. */
void deferred_end(struct deferred *deferred, int sandbox_dir);
/* In a forked keeper: lets go of what is the parent's. */
void deferred_forget(struct deferred *deferred);
