#include "proc/reenter.h"

#include <sys/mman.h>

#include "base/io.h"

static void plan_directory(struct plan *plan, const struct process *process, const char *top)
{
    char path[PATH_MAX];
    if (read_link(process->dir, "cwd", path) < 0 || !path_is_deleted(path))
        return;
    *strrchr(path, ' ') = 0;
    remote_address at = plan_string(plan, path);
    if (path_below(path, top))
        plan_add_with(plan, CALL_MAY_FAIL, chdir, at);
}

static void plan_descriptor(struct plan *plan, const struct slot *slot,
                            const struct description *held)
{
    remote_address path = plan_string(plan, held->path);
    plan_add_with(plan, CALL_KEEP, openat, AT_FDCWD, path, held->flags);
    plan_add_with(plan, CALL_USE(0) | CALL_MAY_FAIL, lseek, 0, held->position, SEEK_SET);
    plan_add_with(plan, CALL_USE(0), dup3, 0, slot->fd, slot->close_on_exec ? O_CLOEXEC : 0);
    plan_add_with(plan, CALL_USE(0), close, 0);
}

void processes_reenter(struct processes *processes, const struct fd_table *fds, const char *top)
{
    for (size_t i = 0; i < processes->all.count; i++) {
        struct process *process = processes->all.at[i];
        auto_plan struct plan plan = {0};
        plan_directory(&plan, process, top);
        for (size_t j = 0; fds && j < fds->slots.at[i].count; j++) {
            const struct slot *slot = &fds->slots.at[i].at[j];
            const struct description *held = &fds->descriptions.at[slot->description];
            if (S_ISDIR(held->mode) && path_below(held->path, top))
                plan_descriptor(&plan, slot, held);
        }
        process_try_plan(processes, process, &plan);
    }
}

void processes_remap_shared(struct processes *processes, const struct fd_table *fds,
                            bool (*renew)(void *context, const char *path), void *context)
{
    auto_strings string_list renewed = {0};
    vec_each(process, &processes->all) {
        auto_plan struct plan plan = {0};
        const struct layout *layout =
            process_is_zombie(*process) ? NULL : (*process)->memory.layout;
        for (size_t i = 0; layout && i < layout->areas.count; i++) {
            const struct area *area = &layout->areas.at[i];
            if (!area->shared || area->kind != AREA_FILE || area->protection & PROT_WRITE)
                continue;
            if (!string_list_has(&renewed, area->path) && renew(context, area->path))
                vec_push(&renewed, copy_string(area->path));
            if (string_list_has(&renewed, area->path))
                area_plan_map(&plan, area, area->start, area->protection);
        }
        /* Closing the file has ended its POSIX locks. */
        if (plan.calls.count)
            locks_plan(&plan, fds, (*process)->status.pid);
        process_try_plan(processes, *process, &plan);
    }
}
