/* The files of the host that a checkpoint's processes have open or mapped. The host may replace one
 * at any time, so a checkpoint has a copy of each. A restore uses the host's own if that is still
 * the same, and else gives the processes the copy, as a file that has been deleted. */
#pragma once

#include "engine/history/history.h"

/* `earlier` may be NULL. Paths start at `root`. */
int host_files_keep(const struct volume_set *volumes, int root, const struct checkpoint *earlier,
                    struct checkpoint *checkpoint);
/* For a checkpoint from an archive: takes this host's files where they have the same content. */
int host_files_adopt(const struct volume_set *volumes, struct checkpoint *checkpoint);

/* Visits each area that maps one of which there is no copy, as it is too large or the checkpoint is
 * of format 1. A process can be rebuilt only over the very same. */
typedef int host_file_visitor(void *context, struct area *area);
int host_files_each_uncopied(const struct volume_set *volumes, const struct checkpoint *checkpoint,
                             host_file_visitor *visit, void *context);
/* Checks those, the processor and the kernel. */
int host_files_check(const struct volume_set *volumes, const struct checkpoint *checkpoint,
                     int root);

/* The copies that one restore has put into the sandbox. */
struct host_locator {
    struct locator locator;
    const struct checkpoint *checkpoint;
    int root;
    string_list asked, found;
    char dir[32];
    struct stat tmp;
    struct error failure;
};

void host_locator_start(struct host_locator *locator, const struct checkpoint *checkpoint,
                        int root);
/* Takes the names of the copies away. Returns `result`, or the failure that led to it. */
int host_locator_finish(struct host_locator *locator, int result);
