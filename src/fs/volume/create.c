/* The steps that make a new sandbox's volumes from the host's directories. The masks and the
 * skeleton depend on where every volume lies, so they come after the snapshots. */
#include "base/error.h"
#include "fs/hide/mask.h"
#include "fs/volume/skeleton.h"
#include "fs/volume/snapshot.h"

int volumes_create(struct volume_set *volumes, int sandbox_dir, const struct origin *origin,
                   struct file_state *start)
{
    scoped(file_state_release) struct file_state times = {0};
    TRY(volumes_begin(volumes, sandbox_dir, origin->home, origin->repository, origin->workspace));
    if (*origin->repository)
        TRY(snapshot_take(volumes, origin->root, origin->repository, start, &times));
    TRY(*volumes->view.image_workspace
            ? snapshot_take_from_image(volumes, start)
            : snapshot_take(volumes, origin->root, origin->workspace, start, &times));
    TRY(snapshots_set_times(volumes, &times, start));
    TRY(mask_volumes(volumes));
    return skeleton_build(volumes, origin, &start->trees[0]);
}
