/* What a keeper does between a reply and the next request. */
#include "engine/live/disposal.h"
#include "engine/live/restore.h"
#include "engine/live/seal.h"

void sandbox_tidy(struct sandbox *sandbox)
{
    seal_finish(sandbox);
    if (sandbox->retired || blob_dir_sweep_due(sandbox->store))
        dispose_in_child(sandbox->retired, sandbox->store);
    if (sandbox->retired)
        for (size_t i = 0; i < sandbox->volumes.mounted; i++)
            merge_start(&sandbox->merge, sandbox->live->files.lower.layers[i],
                        sandbox->volumes.bases[i].blob_dir, sandbox->store);
    sandbox->retired = NULL;
    spare_drop_if_stale(sandbox);
}
