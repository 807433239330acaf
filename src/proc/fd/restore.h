/* Gives a group of processes its saved descriptors: by keeping the live ones if they have the same
 * shape, else by making them all anew. */
#pragma once

#include "proc/fd/table.h"

struct fd_member {
    struct process *process;
    const slot_list *saved;
    const slot_list *live; /* NULL for a process that was just rebuilt */
};

struct fd_group {
    VEC(struct fd_member) members;
    const struct fd_table *saved, *live;
};

int fd_group_restore(const struct fd_context *context, const struct fd_group *group);
