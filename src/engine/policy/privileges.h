/* Programs that need more than a sandbox gives fail in obscure ways. This puts the cause among the
 * refusals. */
#pragma once

#include "engine/policy/confinement.h"
#include "jail/calls.h"

/* Answers a call that makes a namespace, or by which sudo asks whether it can gain privileges. */
void privileges_serve(struct refusals *refusals, struct reported_call *call);
/* After a command. One that failed as git signed something most likely lacked the user's key. */
void privileges_note_exit(struct confinement *confinement, struct instance *live, int exit_code);
