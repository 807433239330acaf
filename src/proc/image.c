#include "proc/image.h"

void image_free(struct image *image)
{
    vec_each(process, &image->processes) {
        vec_each(thread, &process->threads) {
            vec_free(&thread->vectors);
            vec_free(&thread->pending);
        }
        vec_free(&process->threads);
        vec_free(&process->pending);
        vec_free(&process->timers);
        free(process->program);
        free(process->directory);
        layout_drop(process->layout);
        pages_drop(process->pages);
    }
    vec_free(&image->processes);
    sysv_free(&image->sysv);
    fd_table_free(&image->fds);
}

const struct process_image *image_find(const struct image *image, pid_t pid)
{
    vec_each(process, &image->processes)
        if (process->status.pid == pid)
            return process;
    return NULL;
}

static size_t group_of(const struct image *image, size_t index)
{
    while (image->processes.at[index].group != index)
        index = image->processes.at[index].group;
    return index;
}

static void join(struct image *image, size_t a, size_t b)
{
    a = group_of(image, a);
    b = group_of(image, b);
    image->processes.at[a > b ? a : b].group = a > b ? b : a;
}

/* `first` holds, plus one, the first process seen with the object. */
static void join_holder(struct image *image, size_t *first, size_t process)
{
    if (*first)
        join(image, *first - 1, process);
    else
        *first = process + 1;
}

void image_find_groups(struct image *image)
{
    const struct fd_table *fds = &image->fds;
    auto_free size_t *descriptions = allocate(fds->descriptions.count, sizeof(size_t));
    auto_free size_t *channels = allocate(fds->channels.count, sizeof(size_t));
    struct process_image *all = image->processes.at;
    for (size_t i = 0; i < image->processes.count; i++) {
        all[i].group = i;
        for (size_t j = 0; j < i; j++)
            if (all[j].status.pid == all[i].parent ||
                all[j].status.session == all[i].status.session)
                join(image, i, j);
        vec_each(mapping, &fds->mappings)
            if (mapping->pid == all[i].status.pid)
                join_holder(image, &channels[mapping->channel], i);
        vec_each(slot, &fds->slots.at[i]) {
            int channel = fds->descriptions.at[slot->description].channel;
            join_holder(image, &descriptions[slot->description], i);
            int peer = fds->descriptions.at[slot->description].peer;
            if (peer >= 0)
                join_holder(image, &descriptions[peer], i);
            if (channel >= 0)
                join_holder(image, &channels[channel], i);
        }
    }
    for (size_t i = 0; i < image->processes.count; i++)
        all[i].group = group_of(image, i);
}
