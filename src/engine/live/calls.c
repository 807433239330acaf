#include "engine/live/calls.h"

#include "base/host.h"
#include "base/io.h"
#include "engine/live/git_stat.h"
#include "engine/live/pause.h"
#include "engine/policy/privileges.h"
#include "fs/mount/copy_up.h"
#include "jail/calls.h"
#include "proc/reenter.h"
#include "proc/reports.h"

/* A file that is open or mapped would seem deleted to its holder. */
static bool is_held(const struct processes *processes, const struct fd_table *fds, const char *path)
{
    vec_each(description, &fds->descriptions)
        if (!S_ISDIR(description->mode) && strcmp(description->path, path) == 0)
            return true;
    vec_each(process, &processes->all)
        if ((*process)->memory.layout)
            vec_each(area, &(*process)->memory.layout->areas)
                if (strcmp(area->path, path) == 0)
                    return true;
    return false;
}

/* If this fails, the rename gives EXDEV as it would have. */
static void copy_up(struct sandbox *sandbox, const char *path)
{
    struct processes *processes = &sandbox->live->processes;
    scoped(pause_end) struct pause pause;
    pause_begin(&pause, sandbox);
    if (!is_held(processes, &pause.fds, path) && !is_held(&pause.pinned, &pause.pinned_fds, path))
        copy_up_entry(&sandbox->live->files, path);
    if (pause.failure.code)
        return;
    processes_reenter(processes, &pause.fds, path);
    processes_reenter(&pause.pinned, &pause.pinned_fds, path);
}

static void serve_rename(struct sandbox *sandbox, struct reported_call *call)
{
    /* The pause restarts the call, and the second time it goes on whatever came of the first. */
    static VEC(pid_t) restarted;
    struct stat linked;
    if (fstat(call->entries[0], &linked) == 0 && !S_ISDIR(linked.st_mode) && linked.st_ino)
        index_put(&sandbox->live->processes.linked, linked.st_ino, true);
    for (size_t i = 0; i < restarted.count; i++) {
        if (restarted.at[i] == call->task) {
            vec_remove(&restarted, i);
            call_allow(call);
            return;
        }
    }
    char paths[2][PATH_MAX];
    bool needed[2];
    for (int i = 0; i < 2; i++)
        needed[i] = call->entries[i] >= 0 &&
                    read_link(AT_FDCWD, FD_PATH(call->entries[i]), paths[i]) == 0 &&
                    copy_up_is_needed(&sandbox->live->files, paths[i], call->entries[i]);
    for (int i = 0; i < 2; i++)
        if (needed[i])
            copy_up(sandbox, paths[i]);
    if (!call_allow(call) && (needed[0] || needed[1]))
        vec_push(&restarted, call->task);
}

void sandbox_serve_call(struct sandbox *sandbox, int listener)
{
    struct reported_call call;
    if (call_receive(&sandbox->live->jail, listener, &call) <= 0)
        return;
    git_stat_note_call(sandbox->live, &call);
    if (call.rule->report == REPORT_PRIVILEGE)
        privileges_serve(&sandbox->confinement.refusals, &call);
    else if (call.rule->report == REPORT_RENAME && !host.privileged)
        serve_rename(sandbox, &call);
    else
        processes_serve_report(&sandbox->live->processes, &call);
}
