/* The steps that bring a checkpoint back, for rollback and fork. */
#pragma once

#include "engine/sandbox.h"

/* Makes the processes of an instance, which are frozen and pruned, those of a checkpoint. */
int restore_processes(struct sandbox *sandbox, struct instance *instance,
                      const struct fd_table *fds, struct checkpoint *checkpoint);
/* Starts a new, running instance at a checkpoint. */
int rebuild_instance(struct sandbox *sandbox, struct checkpoint *checkpoint, struct instance **ret);
/* Makes such an instance the live one. */
int replace_instance(struct sandbox *sandbox, struct checkpoint *checkpoint);
