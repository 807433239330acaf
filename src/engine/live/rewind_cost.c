#include "engine/live/rewind_cost.h"

#include "fs/track/measure.h"

/* Rebuilding this many pages of a process takes about as long as rewinding one file. */
enum { PAGES_PER_FILE = 16 };

uint64_t rewind_allowance(const struct checkpoint *target)
{
    return LARGE_CHANGE + image_bytes(&target->image) / PAGE_BYTES / PAGES_PER_FILE;
}

bool rewind_is_large(struct instance *live, const struct checkpoint *target)
{
    return files_rewind_exceeds(&live->files, &target->files, rewind_allowance(target));
}

bool remount_is_cheap(const struct instance *live, const struct checkpoint *target)
{
    uint64_t limit = 4 * rewind_allowance(target);
    return file_state_reach_cost(&target->files, live->files.volumes, limit) <= limit;
}

bool must_keep_mount(const struct instance *live, const struct checkpoint *target)
{
    return target->image.processes.count && target->instance == live->serial;
}

bool remount_is_better(struct instance *live, const struct checkpoint *target)
{
    return !must_keep_mount(live, target) && rewind_is_large(live, target) &&
           remount_is_cheap(live, target);
}
