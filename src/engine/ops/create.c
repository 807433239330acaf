#include "base/io.h"
#include "engine/live/live.h"
#include "engine/ops/ops.h"

static int check_workspace(const char *workspace)
{
    static const char *const reserved[] = {"/proc", "/sys", "/dev/pts"};
    auto_free char *closed = format_string("%s/", workspace);
    bool taken = *workspace != '/' || strcmp(workspace, "/dev") == 0 || strstr(closed, "//") ||
                 strstr(closed, "/./") || strstr(closed, "/../");
    for (size_t i = 0; i < COUNT(reserved); i++)
        taken |= path_below(workspace, reserved[i]) != NULL;
    if (taken || path_below(workspace, host.store))
        return fail(-EINVAL, "%s cannot be a workspace; choose a project's directory", workspace);
    return 0;
}

int sandbox_check_paths(const char *workspace, const char *repository)
{
    TRY(check_workspace(workspace));
    return *repository ? check_workspace(repository) : 0;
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
