#include "base/io.h"
#include "engine/live/live.h"
#include "engine/ops/ops.h"

int sandbox_check_paths(const char *workspace, const char *repository)
{
    TRY(workspace_check(workspace));
    return *repository ? workspace_check(repository) : 0;
}

int sandbox_create(struct sandbox *sandbox, const struct origin *origin)
{
    sandbox_start_store(sandbox);
    TRY(sandbox_check_paths(origin->workspace, origin->repository));
    TRY(confinement_start(&sandbox->confinement, &sandbox->volumes));
    TRY(volumes_create(&sandbox->volumes, sandbox->location.dir, origin, &sandbox->commits.base));
    TRY(sandbox_start_instance(sandbox, &sandbox->commits.base, &sandbox->live));
    TRY(confinement_enter(&sandbox->confinement, &sandbox->location, sandbox->live));
    TRY(sandbox_note_first_instance(sandbox, NULL));
    saver_note(&sandbox->saver, SAVE_IDLE);
    return saver_write(sandbox);
}
