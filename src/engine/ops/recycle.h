/* Makes a new sandbox of a removed one, which saves its keeper and its volume set.
 *
 * Nothing is undone, since a hostile process could defeat that, and the ways in which it can mark a
 * namespace have no end. So the next sandbox gets a new jail, new processes and a new directory,
 * and the keeper keeps only what a fork inherits. The overlays are kept too if their upper
 * directories are as they were before anything ran, and are deleted otherwise. So a parked sandbox
 * holds no file that its last user wrote.
 *
 * One that was created starts its next jail as it parks. It is taken only if all that it has from
 * the host, its workspace included, is described as it was before it was first created. */
#pragma once

#include "engine/sandbox.h"

/* What a sandbox was like before anything ran in it. */
struct pristine {
    bool is_noted;
    buffer files;  /* a description, or empty */
    buffer origin; /* likewise of what it was created from, unless it is a fork */
    buffer manifest;
    uint64_t last_job, refusals;
};

void pristine_free(struct pristine *pristine);

/* These do what sandbox_start_at and sandbox_create do, and take note if it could be recycled. */
int sandbox_start_pristine(struct sandbox *sandbox, struct checkpoint *checkpoint,
                           struct pristine *pristine);
int sandbox_create_pristine(struct sandbox *sandbox, const struct origin *origin,
                            struct pristine *pristine);

/* As sandbox_remove, but where nothing runs it does not wait for init, whose end is slow. */
int sandbox_remove_to_park(struct sandbox *sandbox);
/* Follows that. The caller must know that no request has changed its history, and have
 * closed its own sockets. */
int sandbox_park(struct sandbox *sandbox, struct pristine *pristine);
/* These start a parked one as a new fork, and as if it were created. Remove it on failure. */
int sandbox_fork_again(struct sandbox *sandbox, const char *name, const char *stem,
                       struct pristine *pristine);
int sandbox_create_again(struct sandbox *sandbox, const char *name, const struct origin *origin,
                         struct pristine *pristine);
