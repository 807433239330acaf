#include "proc/rebuild/prune.h"

#include <sys/wait.h>

#include "proc/fd/pty_keep.h"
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

/* The end of a process can make the kernel continue the stopped jobs of its process group. */
static bool may_lose_child(const struct image *image, const struct process_image *parent)
{
    vec_each(each, &image->processes)
        if (each->group == parent->group && each->stop_signal)
            return false;
    return true;
}

static void find_spoiled(const struct processes *processes, const struct fd_table *fds,
                         const stream_list *streams, const struct image *image, bool *spoiled)
{
    struct terminals terminals = {0};
    bool keeps_terminals =
        fds && terminals_find_live(processes, fds, streams, image, &terminals) > 0;
    terminals_close(&terminals);
    vec_each(saved, &image->processes)
        if (!spoiled[saved->group])
            spoiled[saved->group] =
                (saved->has_terminal && !keeps_terminals) || !matches(processes, image, saved);
    vec_each(process, &processes->all) {
        const struct process_image *parent = image_find(image, (*process)->parent);
        const struct process_image *own = image_find(image, (*process)->status.pid);
        if (parent && (own ? own->parent != (*process)->parent : !may_lose_child(image, parent)))
            spoiled[parent->group] = true;
        /* Its terminal may have a number that a saved one needs. */
        if (own && !own->has_terminal && holds_terminal(fds, (size_t)(process - processes->all.at)))
            spoiled[own->group] = true;
    }
}

struct burial {
    struct process *ancestor;
    pid_t pid;
};
typedef VEC(struct burial) burial_list;

/* Any ancestor may be the subreaper that it is left to. */
static void list_burials(const struct processes *processes, burial_list *burials)
{
    vec_each(each, &processes->all) {
        struct process *above = *each;
        while (!(*each)->seen && (above = processes_find(processes, above->parent)))
            if (above->seen)
                vec_push(burials, (struct burial){above, (*each)->status.pid});
    }
}

/* A parent that stays waits for the children that it did not have. The rewind then takes back the
 * SIGCHLD. */
static int bury(const struct burial *burial)
{
    auto_plan struct plan plan = {0};
    plan_add_with(&plan, CALL_MAY_FAIL, wait4, burial->pid, 0, WNOHANG | __WALL, 0);
    TRY(process_attach(burial->ancestor));
    return plan_run(&plan, burial->ancestor->tasks.at);
}

int processes_prune(struct processes *processes, const struct fd_table *fds,
                    const stream_list *streams, const struct image *image)
{
    auto_free bool *spoiled = allocate(image->processes.count, sizeof *spoiled);
    auto_vec burial_list burials = {0};
    size_t before = processes->all.count;
    find_spoiled(processes, fds, streams, image, spoiled);
    vec_each(process, &processes->all) {
        const struct process_image *own = image_find(image, (*process)->status.pid);
        (*process)->seen = own && !spoiled[own->group];
    }
    list_burials(processes, &burials);
    TRY(processes_kill_unseen(processes));
    vec_each(burial, &burials)
        TRY(fail_in_process(burial->ancestor, bury(burial)));
    return processes->all.count != before;
}
