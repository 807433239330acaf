#include "proc/sleep/sleepers.h"

#include "proc/sleep/image_part.h"
#include "proc/sleep/unmoved.h"
#include "proc/sleep/untouched.h"

static size_t count_members(const struct image *image, size_t group)
{
    size_t count = 0;
    for (size_t i = group; i < image->processes.count; i++)
        count += image->processes.at[i].group == group;
    return count;
}

static bool seems_asleep(const struct sleepers *sleepers, const struct process_image *saved,
                         const struct image *wanted)
{
    const struct process *process = processes_find(sleepers->processes, saved->status.pid);
    if (!process || !saved->capture || process->rest.capture != saved->capture)
        return false;
    return saved->is_zombie ||
           (unmoved_at_a_glance(process, saved) &&
            untouched_can_tell(sleepers->image, saved, &process->rest) &&
            sysv_can_rewind(sleepers->processes->jail, process->memory.layout, &wanted->sysv));
}

static bool group_seems_asleep(const struct sleepers *sleepers, size_t group,
                               const struct image *wanted)
{
    const struct image *image = sleepers->image;
    const struct process_image *first = image_find(wanted, image->processes.at[group].status.pid);
    for (size_t i = group; i < image->processes.count; i++) {
        const struct process_image *saved = &image->processes.at[i];
        if (saved->group != group)
            continue;
        const struct process_image *same = image_find(wanted, saved->status.pid);
        if (!first || !same || same->capture != saved->capture || same->group != first->group ||
            !seems_asleep(sleepers, saved, wanted))
            return false;
    }
    return count_members(wanted, first->group) == count_members(image, group);
}

static void move(struct process *process, process_list *from, process_list *to)
{
    for (size_t i = from->count; i-- > 0;)
        if (from->at[i] == process)
            vec_remove(from, i);
    vec_push(to, process);
}

/* The first two can stand for any process. A watcher loses the events of a pause, since those
 * are taken for ours. */
static bool concerns_others(const struct fd_table *table)
{
    vec_each(each, &table->descriptions)
        if (each->kind == &pidfd_kind || each->kind == &proc_kind || each->kind == &inotify_kind)
            return true;
    return false;
}

/* Each of these ties processes together beyond their groups. */
static bool needs_every_process(const struct processes *processes, const struct image *image)
{
    const uint64_t *reports = processes->usage.reports;
    return usage_has(reports, REPORT_BORROW) || usage_has(reports, REPORT_OWNER) ||
           usage_has(reports, REPORT_QUEUE) || image->sysv.undos.count ||
           concerns_others(&image->fds);
}

void sleepers_choose(struct sleepers *sleepers, struct processes *processes,
                     const struct image *image, const struct image *wanted)
{
    *sleepers = (struct sleepers){.processes = processes, .image = image};
    if (needs_every_process(processes, image) || needs_every_process(processes, wanted))
        return;
    auto_free bool *sleeps = allocate(image->processes.count, sizeof *sleeps);
    for (size_t i = 0; i < image->processes.count; i++) {
        const struct process_image *saved = &image->processes.at[i];
        sleeps[i] =
            saved->group == i ? group_seems_asleep(sleepers, i, wanted) : sleeps[saved->group];
        if (sleeps[i])
            vec_push(&sleepers->all,
                     (struct sleeper){processes_find(processes, saved->status.pid), saved});
    }
    vec_each(each, &sleepers->all)
        move(each->process, &processes->all, &processes->asleep);
}

static void dismiss_group(struct sleepers *sleepers, size_t group)
{
    size_t kept = 0;
    vec_each(each, &sleepers->all) {
        if (each->saved->group == group)
            move(each->process, &sleepers->processes->asleep, &sleepers->processes->all);
        else
            sleepers->all.at[kept++] = *each;
    }
    sleepers->all.count = kept;
}

static bool are_alone(const struct sleepers *sleepers)
{
    const struct processes *processes = sleepers->processes;
    vec_each(each, &sleepers->all)
        if (each->process->rest.commands != processes->commands)
            return false;
    return sleepers->all.count == sleepers->image->processes.count && !processes->all.count &&
           !processes->pinned.count && !processes->refused.count;
}

static bool confirm(struct sleepers *sleepers, struct process *process,
                    const struct process_image *saved)
{
    if (saved->is_zombie)
        return true;
    bool is_trusted = sleepers->are_alone && unmoved_was_proven(process);
    return (sleepers->are_alone || !untouched_only_if_alone(sleepers->image, saved)) &&
           unmoved_prove(process, saved, is_trusted) && untouched_by_signals(process) &&
           (is_trusted || untouched_process(process, saved)) &&
           untouched_descriptors(sleepers->processes, process, sleepers->image, saved,
                                 &sleepers->pipes);
}

bool sleepers_confirm(struct sleepers *sleepers)
{
    auto_vec VEC(size_t) awake = {0};
    sleepers->are_alone = sleepers->all.count && are_alone(sleepers);
    index_free(&sleepers->pipes);
    vec_each(each, &sleepers->all) {
        size_t group = each->saved->group;
        if ((!awake.count || *vec_last(&awake) != group) &&
            !confirm(sleepers, each->process, each->saved))
            vec_push(&awake, group);
    }
    vec_each(group, &awake)
        dismiss_group(sleepers, *group);
    return !awake.count;
}

bool sleepers_are_apart(const struct sleepers *sleepers, const struct fd_table *others)
{
    if (!sleepers->all.count)
        return true;
    vec_each(channel, &others->channels)
        if (channel->inode && index_get(&sleepers->pipes, channel->inode))
            return false;
    return !sleepers->processes->refused.count && !concerns_others(others);
}

bool sleepers_slept_on(const struct sleepers *sleepers)
{
    vec_each(each, &sleepers->all)
        if (!each->saved->is_zombie && !unmoved_since(each->process, each->saved))
            return false;
    return true;
}

void sleepers_add_to(const struct sleepers *sleepers, struct image *image)
{
    if (!sleepers->all.count)
        return;
    auto_free bool *chosen = allocate(sleepers->image->processes.count, sizeof *chosen);
    vec_each(each, &sleepers->all)
        chosen[each->saved - sleepers->image->processes.at] = true;
    image_add_part(image, sleepers->image, chosen);
}

void sleepers_dismiss(struct sleepers *sleepers)
{
    vec_each(each, &sleepers->all)
        move(each->process, &sleepers->processes->asleep, &sleepers->processes->all);
    vec_free(&sleepers->all);
    index_free(&sleepers->pipes);
}
