#include "proc/restore.h"

#include "base/error.h"
#include "base/fault.h"
#include "proc/fd/restore.h"
#include "proc/fd/socket/unix_diag.h"
#include "proc/memory/advice.h"
#include "proc/memory/code.h"
#include "proc/ptrace/rseq.h"
#include "proc/rebuild/fork_tree.h"
#include "proc/rebuild/rebuild.h"
#include "proc/state/identity.h"
#include "proc/state/state.h"

/* What is under way for one saved process. */
struct work {
    const slot_list *slots; /* its live descriptors; NULL if it is rebuilt */
    bool keeps_descriptors;
    struct plan leader, others;
    struct memory_rewind memory;
};

struct restore {
    struct processes *processes;
    const struct image *image;
    struct terminals *terminals;
    fd_list watchers;
    struct process **live; /* for each saved process; NULL for one that is left asleep */
    struct work *work;     /* likewise */
};

static void restore_free(struct restore *restore)
{
    for (size_t i = 0; i < restore->image->processes.count; i++) {
        plan_free(&restore->work[i].leader);
        plan_free(&restore->work[i].others);
        vec_free(&restore->work[i].memory.writes);
    }
    free(restore->work);
    free(restore->live);
    inotify_discard_ours(&restore->watchers);
}

static int restore_group(const struct restore *restore, struct fd_restore *all, size_t first)
{
    const struct image *image = restore->image;
    auto_vec member_list group = {0};
    for (size_t i = first; i < image->processes.count; i++)
        if (image->processes.at[i].group == first && !image->processes.at[i].is_zombie)
            vec_push(&group,
                     (struct fd_member){restore->live[i], &image->processes.at[i],
                                        &image->fds.slots.at[i], restore->work[i].slots, false});
    int kept = fd_restore_group(all, &group);
    restore->work[first].keeps_descriptors = kept > 0;
    return kept;
}

static int restore_descriptors(struct restore *restore, const struct fd_table *fds,
                               const stream_list *streams)
{
    scoped(unix_diag_free) struct unix_diag diag = {0};
    scoped(fd_restore_free) struct fd_restore all = {.context = {.jail = restore->processes->jail,
                                                                 .processes = restore->processes,
                                                                 .terminals = restore->terminals,
                                                                 .watchers = &restore->watchers,
                                                                 .streams = streams,
                                                                 .diag = &diag},
                                                     .saved = &restore->image->fds,
                                                     .live = fds};
    for (size_t i = 0; i < restore->image->processes.count; i++)
        if (restore->image->processes.at[i].group == i && restore->live[i])
            TRY(restore_group(restore, &all, i));
    return fd_restore_finish(&all);
}

/* Mapping a file opens and closes it, which ends its POSIX locks, so descriptors come after memory.
 */
static int start_leader(const struct restore *restore, size_t index)
{
    const struct process_image *saved = &restore->image->processes.at[index];
    struct process *process = restore->live[index];
    struct work *work = &restore->work[index];
    TRY(sysv_attach(process, saved->layout, &restore->image->sysv));
    if (work->slots) {
        TRY(timers_stop(process, &saved->timers));
        work->leader.locator = restore->processes->locator;
        TRY(advice_read(process->dir, false, process->memory.layout));
        TRY(memory_plan_rewind(&process->memory, saved->layout, saved->pages, &work->leader,
                               &work->memory));
        state_plan_exec_facts(&work->leader, saved, false);
    } else {
        TRY(rebuild_finish(restore->processes, process, saved));
    }
    fd_plan_inside(restore->processes, &restore->image->fds, index, saved->status.pid,
                   restore->work[saved->group].keeps_descriptors, &work->leader);
    TRY(state_plan(process, saved, &work->leader, &work->others));
    return plan_start(&work->leader);
}

static int start_others(const struct restore *restore, size_t index)
{
    TRY(plan_finish(&restore->work[index].leader));
    return plan_start(&restore->work[index].others);
}

static int write_memory(struct process *process, const struct process_image *saved,
                        const struct memory_rewind *rewind)
{
    auto_free struct rseq_ids *ids = rseq_read_ids(process, saved);
    TRY(memory_finish_rewind(&process->memory, saved->layout, saved->pages, rewind));
    rseq_keep_ids(process, saved, ids);
    return 0;
}

static int finish(const struct restore *restore, size_t index)
{
    const struct image *image = restore->image;
    const struct process_image *saved = &image->processes.at[index];
    struct process *process = restore->live[index];
    struct work *work = &restore->work[index];
    TRY(plan_finish(&work->others));
    TRY(state_finish_restore(process, saved));
    TRY(work->slots ? write_memory(process, saved, &work->memory)
                    : timers_create(process, &saved->timers));
    TRY(code_refresh(process->tasks.at, saved->layout));
    TRY(timers_start(process, &saved->timers));
    /* Such areas may have come back under other names, which would look like a change later. */
    if (layout_has_objects(saved->layout))
        TRY(process_read_layout(process));
    return identities_update(process, saved, &image->fds, &image->fds.slots.at[index]);
}

/* Each step is taken for all processes before the next, so that they run our calls side by side. */
static int for_each(const struct restore *restore,
                    int (*step)(const struct restore *restore, size_t index))
{
    for (size_t i = 0; i < restore->image->processes.count; i++)
        if (!restore->image->processes.at[i].is_zombie && restore->live[i])
            TRY(fail_in_process(restore->live[i], step(restore, i)));
    return 0;
}

static int rebuild_missing(const struct restore *restore, struct template *template)
{
    const struct image *image = restore->image;
    if (processes_count(restore->processes) == image->processes.count)
        return 0;
    TRY(template_ensure(restore->processes->store, template, image));
    TRY(jail_sync(restore->processes->jail)); /* a zombie of init's holds its pid */

    TRY(fork_tree_make(&(struct fork_tree){restore->processes, image, template, restore->terminals,
                                           restore->live, NULL}));
    for (size_t i = 0; i < image->processes.count; i++) {
        const struct process_image *saved = &image->processes.at[i];
        struct process *process = restore->live[i];
        if (restore->work[i].slots)
            continue;
        TRY(fail_in_process(
            process,
            saved->is_zombie
                ? rebuild_zombie(process, processes_find(restore->processes, saved->parent), saved)
                : rebuild_start(restore->processes, process, template, saved)));
    }
    return 0;
}

int processes_restore(struct processes *processes, const struct fd_table *fds,
                      const stream_list *streams, const struct image *image,
                      struct template *template, struct terminals *terminals)
{
    scoped(restore_free) struct restore restore = {
        processes, image, terminals, .live = allocate(image->processes.count, sizeof(void *)),
        .work = allocate(image->processes.count, sizeof(struct work))};
    for (size_t i = 0; i < processes->all.count; i++) {
        size_t index =
            (size_t)(image_find(image, processes->all.at[i]->status.pid) - image->processes.at);
        restore.live[index] = processes->all.at[i];
        restore.live[index]->rest.capture = 0;
        restore.work[index].slots = &fds->slots.at[i];
    }
    usage_merge(&processes->usage, &image->usage);
    TRY(terminals_open(processes->jail, &image->fds, streams, terminals));
    TRY(rebuild_missing(&restore, template));
    TRY(sysv_restore(processes, &image->sysv));
    TRY(mqueues_restore(processes, &image->fds));
    TRY(restore_descriptors(&restore, fds, streams));
    TRY(for_each(&restore, start_leader));
    TRY(fault_error("half-restored"));
    TRY(for_each(&restore, start_others));
    TRY(for_each(&restore, finish));
    sysv_finish(&image->sysv);
    for (size_t i = 0; i < image->processes.count; i++)
        if (restore.live[i])
            process_note_rest(processes, restore.live[i], image->processes.at[i].capture);
    return 0;
}
