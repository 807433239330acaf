/* Makes the rename of any directory work in a rootless sandbox. */
#include "jail/renames.h"

#include "base/io.h"
#include "engine/pause.h"
#include "fs/lift.h"
#include "proc/reenter.h"

/* If this fails, the rename gives EXDEV as it would have. */
static void lift(struct sandbox *sandbox, const char *path)
{
    scoped(pause_end) struct pause pause;
    pause_begin(&pause, sandbox);
    lift_dir(&sandbox->live->files, path);
    if (pause.failure == 0)
        processes_reenter(&sandbox->live->processes, &pause.fds, path);
}

void sandbox_serve_rename(struct sandbox *sandbox, int listener)
{
    /* The pause restarts the call, and the second time it goes on whatever came of the first. */
    static VEC(pid_t) restarted;
    struct rename rename;
    if (rename_receive(&sandbox->live->jail, listener, &rename) <= 0)
        return;
    for (size_t i = 0; i < restarted.count; i++) {
        if (restarted.at[i] == rename.task) {
            vec_remove(&restarted, i);
            rename_allow(&rename);
            return;
        }
    }
    char paths[2][PATH_MAX];
    bool needed[2];
    for (int i = 0; i < 2; i++)
        needed[i] = rename.dirs[i] >= 0 &&
                    read_link(AT_FDCWD, FD_PATH(rename.dirs[i]), paths[i]) == 0 &&
                    lift_is_needed(&sandbox->live->files, paths[i], rename.dirs[i]);
    for (int i = 0; i < 2; i++)
        if (needed[i])
            lift(sandbox, paths[i]);
    if (!rename_allow(&rename) && (needed[0] || needed[1]))
        vec_push(&restarted, rename.task);
}
