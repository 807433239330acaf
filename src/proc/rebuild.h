/* Turns a blank fork of the template into a saved process. It has every capability of the
 * sandbox's user namespace until its threads are made. */
#pragma once

#include "proc/template.h"

int rebuild_start(struct process *process, const struct template *template,
                  const struct process_image *saved);
/* Once it has its descriptors: gives it the rest of its memory, and its threads. */
int rebuild_finish(struct process *process, const struct process_image *saved);
int rebuild_zombie(struct process *process, struct process *parent,
                   const struct process_image *saved);
