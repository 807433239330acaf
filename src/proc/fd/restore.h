/* Gives a group of processes its saved descriptors: by keeping the live ones if they have the same
 * shape, else by making them all anew. */
#pragma once

#include "proc/image.h"

struct fd_member {
    struct process *process;
    const struct process_image *image;
    const slot_list *saved;
    const slot_list *live; /* NULL for a process that was just rebuilt */
    bool keeps_mappings;   /* of files with no name */
};

typedef VEC(struct fd_member) member_list;

struct fd_restore {
    struct fd_context context;
    const struct fd_table *saved, *live;
    member_list to_replace;
    bool *kept; /* for each description, whether the live one serves */
};

/* Rewinds a group's shared memory in place if it can, and then sets `keeps_mappings`. */
int mappings_keep(const struct fd_restore *restore, member_list *group);
/* Keeps a group's descriptors and returns 1, or adds its members to `to_replace`. */
int fd_restore_group(struct fd_restore *restore, member_list *group);
/* All old descriptors close before any new one is made, as they may hold its port or lock. */
int fd_restore_finish(struct fd_restore *restore);
void fd_restore_free(struct fd_restore *restore);
/* Plans what only the process itself can do to its descriptors. */
void fd_plan_inside(const struct processes *processes, const struct fd_table *saved, size_t process,
                    pid_t pid, bool are_kept, struct plan *plan);
