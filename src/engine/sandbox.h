/* A sandbox: one live instance and a tree of checkpoints.
 *
 * It is a set of parts. Each has a header of its own that says what it is for, and takes its own
 * struct where it can. The operations in engine/ops, which need several parts, take the sandbox.
 * A fork starts from SANDBOX_NONE and gets only what sandbox_keep_inheritance names. */
#pragma once

#include "engine/compare/commits.h"
#include "engine/history/history.h"
#include "engine/jobs/agent.h"
#include "engine/live/deferred.h"
#include "engine/location.h"
#include "engine/persist/saver.h"
#include "engine/policy/confinement.h"
#include "store/store.h"

struct sandbox {
    struct location location;       /* its name and its directory in the store */
    struct confinement confinement; /* its policy, and what enforces that */
    struct store *store;            /* the pages, records and files that it has saved */
    struct volume_set volumes;      /* what its files are based on */
    struct history history;         /* its checkpoints */
    struct commits commits;         /* what it has in common with the host */
    struct instance *live;          /* its mounts, namespaces and processes */
    struct jobs jobs;               /* the commands that clients started */
    struct agent agent;
    struct deferred deferred; /* work that an operation has left for later */
    struct saver saver;       /* what of it is on the disk */
    double past_cpu_time;     /* seconds, in the instances that it has had before */
};

#define SANDBOX_NONE(sandboxes)                                                                    \
    ((struct sandbox){.location = LOCATION_NONE(sandboxes),                                        \
                      .confinement = CONFINEMENT_NONE,                                             \
                      .saver = SAVER_NONE})

/* Once it has its directory. */
static inline void sandbox_start_store(struct sandbox *sandbox)
{
    sandbox->store = store_new(sandbox->location.dir);
    sandbox->volumes.store = sandbox->history.store = sandbox->store;
}

/* Records the head, and the checkpoint that the files are on their way to, or NULL. */
static inline void sandbox_note_target(struct sandbox *sandbox, const struct checkpoint *target)
{
    recorder_note_target(&sandbox->saver.recorder, sandbox->history.head, target);
}
