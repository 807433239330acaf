/* Leaves groups that have not run out of a pause.
 *
 * A process remembers the capture that it was last saved as or restored to. If each process of a
 * group is still as that capture has it, the group is a sleeper: it is not stopped, a checkpoint
 * copies its part of the last image, and a rollback passes it over. unmoved.h and untouched.h say
 * how that is known.
 *
 * A sleeper can wake at any moment, so nothing is done to it or to its descriptors. When the pause
 * has done its work, it asks whether all have slept on. If not, it stops them and starts again. */
#pragma once

#include "proc/image.h"

struct sleeper {
    struct process *process;
    const struct process_image *saved;
};

struct sleepers {
    struct processes *processes;
    const struct image *image;
    VEC(struct sleeper) all; /* in the image's order */
    struct index pipes;      /* the inodes of those that they hold */
    bool are_alone;          /* nothing has run inside since they were captured */
};

/* Before a freeze: moves to `asleep` the groups of `image` that seem not to have run, and that
 * `wanted` has too. `image` must outlast the sleepers. */
void sleepers_choose(struct sleepers *sleepers, struct processes *processes,
                     const struct image *image, const struct image *wanted);
/* Once all others are frozen: returns false if some are no sleepers after all. They are back with
 * the others then, and have to be frozen before the rest is confirmed again. */
bool sleepers_confirm(struct sleepers *sleepers);
/* Whether the others, which have these descriptors, can be saved and restored without them. */
bool sleepers_are_apart(const struct sleepers *sleepers, const struct fd_table *others);
/* Whether none has run since they were confirmed. */
bool sleepers_slept_on(const struct sleepers *sleepers);
/* Completes an image of the others. */
void sleepers_add_to(const struct sleepers *sleepers, struct image *image);
/* Puts them back with the others, for the next freeze to stop. */
void sleepers_dismiss(struct sleepers *sleepers);
