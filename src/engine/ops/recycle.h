/* Makes a new fork of a removed one, which saves its keeper, mounts, namespaces and init.
 *
 * Nothing is undone, since a hostile process could defeat a rewind. Every process is killed, and
 * the next fork's are rebuilt from the template as any fork's are. The keeper keeps what a fork
 * inherits and no more, and moves to a new directory. The instance is kept only if it is as it was
 * before anything ran in it. So a fork that has changed a file is never recycled, and one that
 * waits holds nothing that its last user wrote. */
#pragma once

#include "engine/sandbox.h"

typedef VEC(uint64_t) identity_list;

/* What a fork was like before anything ran in it. */
struct pristine {
    buffer instance;    /* a description; empty if the fork is never to be recycled */
    identity_list host; /* of the host's files that it has mounted or covered by name */
    uint64_t last_job, refusals;
    int queues; /* a mount of its POSIX message queues, once they have been listed; else -1 */
};

#define PRISTINE_NONE ((struct pristine){.queues = -1})
void pristine_free(struct pristine *pristine);

/* For a new fork: starts the instance that sandbox_start_at will take, if it could be recycled. */
int sandbox_note_pristine(struct sandbox *sandbox, struct checkpoint *checkpoint,
                          struct pristine *pristine);
/* False if it is plain already that it cannot be recycled. */
bool sandbox_may_be_pristine(struct sandbox *sandbox, const struct pristine *pristine);
/* Frees the name and ends the processes. Fails if they have left a mark; remove the sandbox then.
 * The caller must know that no request has changed its history, and have no socket in it. */
int sandbox_park(struct sandbox *sandbox, struct pristine *pristine);
/* Gives a parked sandbox a new name, and leaves it ready for sandbox_start_at. */
int sandbox_unpark(struct sandbox *sandbox, const struct pristine *pristine, const char *stem);
