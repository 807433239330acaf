#include "proc/rebuild/prune.h"

#include "proc/fd/pty.h"
#include "proc/ptrace/freeze.h"
#include "proc/state/state.h"

static bool matches(const struct processes *processes, const struct image *image,
                    const struct process_image *saved)
{
    const struct process *process = processes_find(processes, saved->status.pid);
    if (!process || process->parent != saved->parent ||
        process->status.session != saved->status.session ||
        process->status.process_group != saved->status.process_group ||
        process_is_zombie(process) != saved->is_zombie)
        return false;
    int status;
    if ((saved->is_zombie || saved->stop_signal) &&
        (process_wait_status(processes, process, &status) < 0 || status != saved->wait_status))
        return false;
    if (saved->is_zombie)
        return true;
    return sysv_can_rewind(processes->jail, process->memory.layout, &image->sysv) &&
           state_can_rewind(process, saved);
}

static bool holds_terminal(const struct fd_table *fds, size_t process)
{
    for (size_t i = 0; fds && i < fds->slots.at[process].count; i++)
        if (is_terminal(&fds->descriptions.at[fds->slots.at[process].at[i].description]))
            return true;
    return false;
}

int processes_prune(struct processes *processes, const struct fd_table *fds,
                    const struct image *image)
{
    const struct process_image *saved = image->processes.at;

    auto_free bool *spoiled = allocate(image->processes.count, sizeof *spoiled);
    for (size_t i = 0; i < image->processes.count; i++)
        if (!spoiled[saved[i].group])
            spoiled[saved[i].group] =
                saved[i].has_terminal || !matches(processes, image, &saved[i]);
    /* A parent would notice the end of a child that it did not have. */
    vec_each(process, &processes->all) {
        const struct process_image *parent = image_find(image, (*process)->parent);
        const struct process_image *own = image_find(image, (*process)->status.pid);
        if (parent && (!own || own->parent != (*process)->parent))
            spoiled[parent->group] = true;
        /* Its terminal may have a number that a saved one needs. */
        if (own && holds_terminal(fds, (size_t)(process - processes->all.at)))
            spoiled[own->group] = true;
    }
    size_t before = processes->all.count;
    vec_each(process, &processes->all) {
        const struct process_image *own = image_find(image, (*process)->status.pid);
        (*process)->seen = own && !spoiled[own->group];
    }
    TRY(processes_kill_unseen(processes));
    return processes->all.count != before;
}
