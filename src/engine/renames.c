/* Makes the rename of any directory, and a link to any file, work in a rootless sandbox. */
#include "jail/renames.h"

#include "base/io.h"
#include "engine/pause.h"
#include "fs/lift.h"
#include "proc/reenter.h"

/* A file that is open or mapped would seem deleted to its holder. */
static bool is_held(const struct pause *pause, const char *path)
{
    vec_each(description, &pause->fds.descriptions)
        if (!S_ISDIR(description->mode) && strcmp(description->path, path) == 0)
            return true;
    vec_each(process, &pause->sandbox->live->processes.all)
        if ((*process)->memory.layout)
            vec_each(area, &(*process)->memory.layout->areas)
                if (strcmp(area->path, path) == 0)
                    return true;
    return false;
}

/* If this fails, the rename gives EXDEV as it would have. */
static void lift(struct sandbox *sandbox, const char *path)
{
    scoped(pause_end) struct pause pause;
    pause_begin(&pause, sandbox);
    if (!is_held(&pause, path))
        lift_entry(&sandbox->live->files, path);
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
        needed[i] = rename.entries[i] >= 0 &&
                    read_link(AT_FDCWD, FD_PATH(rename.entries[i]), paths[i]) == 0 &&
                    lift_is_needed(&sandbox->live->files, paths[i], rename.entries[i]);
    for (int i = 0; i < 2; i++)
        if (needed[i])
            lift(sandbox, paths[i]);
    if (!rename_allow(&rename) && (needed[0] || needed[1]))
        vec_push(&restarted, rename.task);
}
