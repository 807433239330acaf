/* Turns a blank fork of the template into a saved process. It has every capability of the
 * sandbox's user namespace until it is finished. */
#pragma once

#include "proc/rebuild/template.h"

/* Gives it what its memory has in the template, and its threads. */
int rebuild_start(const struct processes *processes, struct process *process,
                  const struct template *template, const struct process_image *saved);
/* Once it has its descriptors: gives it the rest of its memory, and its threads their rights. */
int rebuild_finish(const struct processes *processes, struct process *process,
                   const struct process_image *saved);
int rebuild_zombie(struct process *process, struct process *parent,
                   const struct process_image *saved);
