#include "proc/restore.h"

#include "base/error.h"
#include "proc/fd/restore.h"
#include "proc/freeze.h"
#include "proc/identity.h"
#include "proc/rebuild.h"
#include "proc/state.h"
#include "proc/tree.h"

static bool matches(const struct process *process, const struct process_image *saved)
{
    if (!process || process->parent != saved->parent ||
        process->status.session != saved->status.session ||
        process->status.process_group != saved->status.process_group ||
        process_is_zombie(process) != saved->is_zombie)
        return false;
    int status;
    if (saved->is_zombie)
        return zombie_status_read(process->dir, &status) == 0 && status == saved->wait_status;
    /* An attached segment would keep its id from the one that is made anew. */
    return !process->memory.layout->has_sysv && state_can_rewind(process, saved);
}

static bool holds_terminal(const struct fd_table *fds, size_t process)
{
    for (size_t i = 0; fds && i < fds->slots.at[process].count; i++)
        if (is_terminal(&fds->descriptions.at[fds->slots.at[process].at[i].description]))
            return true;
    return false;
}

int processes_cull(struct processes *processes, const struct fd_table *fds,
                   const struct image *image)
{
    const struct process_image *saved = image->processes.at;

    auto_free bool *spoiled = allocate(image->processes.count, sizeof *spoiled);
    for (size_t i = 0; i < image->processes.count; i++)
        if (!spoiled[saved[i].group])
            spoiled[saved[i].group] =
                saved[i].has_terminal ||
                !matches(processes_find(processes, saved[i].status.pid), &saved[i]);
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

struct restore {
    struct processes *processes;
    const struct image *image;
    struct terminals *terminals;
    fd_list *watchers;
    struct process **live;   /* for each saved process */
    const slot_list **slots; /* its live descriptors; NULL if it is rebuilt */
};

static int restore_descriptors(const struct restore *restore, const struct fd_table *fds,
                               const stream_list *streams)
{
    const struct image *image = restore->image;
    struct fd_restore all = {{.jail = restore->processes->jail,
                              .processes = restore->processes,
                              .terminals = restore->terminals,
                              .watchers = restore->watchers,
                              .streams = streams},
                             &image->fds,
                             fds,
                             {0},
                             NULL};
    int result = 0;
    for (size_t first = 0; first < image->processes.count && result == 0; first++) {
        auto_vec member_list group = {0};
        if (image->processes.at[first].group != first)
            continue;
        for (size_t i = first; i < image->processes.count; i++)
            if (image->processes.at[i].group == first && !image->processes.at[i].is_zombie)
                vec_push(&group, (struct fd_member){restore->live[i], &image->fds.slots.at[i],
                                                    restore->slots[i]});
        result = fd_restore_group(&all, &group);
    }
    if (result == 0)
        result = fd_restore_finish(&all);
    vec_free(&all.to_replace);
    return result;
}

static int rewind_process(struct process *process, const struct process_image *saved)
{
    auto_plan struct plan plan = {0};
    auto_vec struct memory_rewind rewind = {0};
    TRY(memory_plan_rewind(&process->memory, saved->layout, saved->pages, &plan, &rewind));
    state_plan_exec_facts(&plan, saved, false);
    TRY(state_restore(process, saved, &plan));
    auto_free struct rseq_ids *ids = state_read_rseq_ids(process, saved);
    TRY(memory_finish_rewind(&process->memory, saved->layout, saved->pages, &rewind));
    state_keep_rseq_ids(process, saved, ids);
    return 0;
}

static int rebuild_missing(const struct restore *restore, struct template *template)
{
    const struct image *image = restore->image;
    if (restore->processes->all.count == image->processes.count)
        return 0;
    TRY(template_ensure(template, image));
    TRY(jail_sync(restore->processes->jail)); /* a zombie of init's holds its pid */

    TRY(tree_grow(
        &(struct tree){restore->processes, image, template, restore->terminals, restore->live}));
    for (size_t i = 0; i < image->processes.count; i++) {
        const struct process_image *saved = &image->processes.at[i];
        struct process *process = restore->live[i];
        if (restore->slots[i])
            continue;
        TRY(process_blame(
            process,
            saved->is_zombie
                ? rebuild_zombie(process, processes_find(restore->processes, saved->parent), saved)
                : rebuild_start(process, template, saved)));
    }
    return 0;
}

int processes_restore(struct processes *processes, const struct fd_table *fds,
                      const stream_list *streams, const struct image *image,
                      struct template *template)
{
    auto_free struct process **live = allocate(image->processes.count, sizeof(void *));
    auto_free const slot_list **slots = allocate(image->processes.count, sizeof(void *));
    for (size_t i = 0; i < processes->all.count; i++) {
        size_t index =
            (size_t)(image_find(image, processes->all.at[i]->status.pid) - image->processes.at);
        live[index] = processes->all.at[i];
        slots[index] = &fds->slots.at[i];
    }
    scoped(terminals_close) struct terminals terminals = {0};
    scoped(inotify_hush) fd_list watchers = {0};
    struct restore restore = {processes, image, &terminals, &watchers, live, slots};
    TRY(terminals_open(processes->jail, &image->fds, streams, &terminals));
    TRY(rebuild_missing(&restore, template));
    TRY(sysv_restore(processes->jail, &image->sysv));
    TRY(restore_descriptors(&restore, fds, streams));
    for (size_t i = 0; i < image->processes.count; i++) {
        const struct process_image *saved = &image->processes.at[i];
        if (saved->is_zombie)
            continue;
        TRY(process_blame(live[i], sysv_attach(live[i], saved->layout)));
        TRY(process_blame(live[i], (slots[i] ? rewind_process : rebuild_finish)(live[i], saved)));
        TRY(process_blame(live[i],
                          identities_update(live[i], saved, &image->fds, &image->fds.slots.at[i])));
    }
    sysv_finish(&image->sysv);
    return 0;
}
