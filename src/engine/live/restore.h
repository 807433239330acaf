/* The steps that bring a checkpoint back, for rollback and fork. */
#pragma once

#include "engine/sandbox.h"

/* Makes the processes of an instance, which are frozen and pruned, those of a checkpoint. */
int restore_processes(struct sandbox *sandbox, struct instance *instance,
                      const struct fd_table *fds, struct checkpoint *checkpoint);
/* Whether a new mount is quicker than a rewind. The sandbox may be running. */
bool rollback_remounts(struct sandbox *sandbox, const struct checkpoint *target);
/* The spare instance, if it has this checkpoint's files. */
struct instance *spare_take(struct sandbox *sandbox, const struct checkpoint *checkpoint);
void spare_drop_if_stale(struct sandbox *sandbox);
/* Starts a new, running instance at a checkpoint. */
int rebuild_instance(struct sandbox *sandbox, struct checkpoint *checkpoint, struct instance **ret);
/* Makes such an instance the live one. */
int replace_instance(struct sandbox *sandbox, struct checkpoint *checkpoint);
