/* What a keeper does between a reply and the next request. */
#include "engine/janitor.h"
#include "engine/restore.h"
#include "engine/seal.h"

void sandbox_tidy(struct sandbox *sandbox)
{
    seal_finish(sandbox);
    if (sandbox->retired || stash_sweep_due())
        janitor_dispose(sandbox->retired, sandbox->dir, sandbox->family.dir);
    if (sandbox->retired)
        for (size_t i = 0; i < sandbox->family.mounted; i++)
            merge_start(&sandbox->merge, sandbox->live->files.floor.layers[i],
                        sandbox->family.bases[i].stash, sandbox->family.dir);
    sandbox->retired = NULL;
    spare_drop_if_stale(sandbox);
}
