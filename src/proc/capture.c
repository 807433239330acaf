#include "proc/capture.h"

#include <linux/kcmp.h>

#include "base/error.h"
#include "proc/advice.h"
#include "proc/state.h"

static int check_against_parent(const struct process *process, const struct process *parent)
{
    const struct status *status = &process->status;
    if (status->session != status->pid && status->session != parent->status.session)
        return fail(-ENOTSUP, "its parent has moved to another session");
    if (process_is_zombie(process))
        return 0;
    static const int shareable[] = {KCMP_VM, KCMP_FILES, KCMP_FS};
    for (size_t i = 0; i < COUNT(shareable); i++)
        if (syscall(SYS_kcmp, process->host, parent->host, shareable[i], 0, 0) == 0)
            return fail(-ENOTSUP, "it shares memory or descriptors with its parent by clone");
    return 0;
}

static int check(const struct processes *processes, const struct process *process)
{
    const struct process *parent = processes_find(processes, process->parent);
    if (parent)
        TRY(check_against_parent(process, parent));
    if (process_is_zombie(process))
        return 0;
    TRY(process_check_callable(processes, process));
    return layout_check_savable(process->memory.layout);
}

static int capture(struct process *process, struct process_image *image)
{
    image->status = process->status;
    image->parent = process->parent;
    image->is_zombie = process_is_zombie(process);
    if (image->is_zombie)
        return zombie_status_read(process->dir, &image->wait_status);
    TRY(process_attach(process));
    TRY(advice_read(process->dir, process->status.resident_kilobytes, process->memory.layout));
    TRY(state_capture(process, image));
    TRY(memory_capture(&process->memory));
    image->lineage = process->lineage;
    image->layout = layout_hold(process->memory.layout);
    image->pages = pages_hold(process->memory.pages);
    return 0;
}

int processes_capture(struct processes *processes, const stream_list *streams,
                      const struct image *earlier, struct image *image)
{
    vec_each(process, &processes->all)
        TRY(process_blame(*process, check(processes, *process)));
    struct fd_context context = {.jail = processes->jail,
                                 .processes = processes,
                                 .earlier = earlier ? &earlier->fds : NULL,
                                 .streams = streams};
    TRY(fd_table_capture(&context, &image->fds));
    TRY(sysv_capture(processes->jail, &image->sysv));
    image->processes.at = allocate(processes->all.count, sizeof(struct process_image));
    image->processes.capacity = processes->all.count;
    vec_each(process, &processes->all)
        TRY(process_blame(*process,
                          capture(*process, &image->processes.at[image->processes.count++])));
    vec_each(mapping, &image->fds.mappings)
        TRY(process_blame(mapping->holder, mapping_capture(&context, &image->fds, mapping)));
    image_find_groups(image);
    return 0;
}
