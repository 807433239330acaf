#include "proc/image.h"

#include "proc/fd/pty.h"
#include "proc/fd/socket/socket.h"

void image_free(struct image *image)
{
    vec_each(process, &image->processes) {
        vec_each(thread, &process->threads) {
            vec_free(&thread->vectors);
            vec_free(&thread->pending);
            free(thread->credentials);
        }
        vec_free(&process->threads);
        vec_free(&process->pending);
        vec_free(&process->timers);
        aio_rings_free(&process->rings);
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

uint64_t image_bytes(const struct image *image)
{
    uint64_t kilobytes = 0;
    vec_each(process, &image->processes)
        kilobytes += process->status.resident_kilobytes;
    return kilobytes << 10;
}

pid_t image_last_pid(const struct image *image)
{
    pid_t last = 0;
    vec_each(process, &image->processes) {
        last = process->status.pid > last ? process->status.pid : last;
        vec_each(thread, &process->threads)
            last = thread->id > last ? thread->id : last;
    }
    return last;
}

void image_number_captures(struct image *image)
{
    static uint64_t last;
    vec_each(process, &image->processes)
        if (!process->capture)
            process->capture = ++last;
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
static void join_sharer(struct image *image, size_t *first, size_t process)
{
    if (*first)
        join(image, *first - 1, process);
    else
        *first = process + 1;
}

struct sharers {
    size_t *descriptions, *channels, terminals;
    struct index ports;
};

static void join_description(struct image *image, struct sharers *sharers, int index,
                             size_t process)
{
    const struct description *description = &image->fds.descriptions.at[index];
    bool known = sharers->descriptions[index];
    join_sharer(image, &sharers->descriptions[index], process);
    if (known)
        return;
    if (description->peer >= 0)
        join_description(image, sharers, description->peer, process);
    if (description->channel >= 0)
        join_sharer(image, &sharers->channels[description->channel], process);
    /* A connection is made anew only while no listener has its port. */
    unsigned port = inet_port(description);
    size_t first = port ? index_get(&sharers->ports, port) : 0;
    join_sharer(image, &first, process);
    if (port)
        index_put(&sharers->ports, port, first);
    if (is_terminal(description))
        join_sharer(image, &sharers->terminals, process);
    vec_each(passed, &description->passed)
        join_description(image, sharers, *passed, process);
}

void image_find_groups(struct image *image)
{
    const struct fd_table *fds = &image->fds;
    auto_free size_t *descriptions = allocate(fds->descriptions.count, sizeof(size_t));
    auto_free size_t *channels = allocate(fds->channels.count, sizeof(size_t));
    struct sharers sharers = {descriptions, channels, 0, {0}};
    struct process_image *all = image->processes.at;
    for (size_t i = 0; i < image->processes.count; i++) {
        all[i].group = i;
        for (size_t j = 0; j < i; j++)
            if (all[j].status.pid == all[i].parent ||
                all[j].status.session == all[i].status.session)
                join(image, i, j);
        vec_each(mapping, &fds->mappings)
            if (mapping->pid == all[i].status.pid)
                join_sharer(image, &channels[mapping->channel], i);
        vec_each(terminal, &fds->terminals)
            if (terminal->settings.session == all[i].status.pid)
                join_sharer(image, &sharers.terminals, i);
        vec_each(slot, &fds->slots.at[i])
            join_description(image, &sharers, slot->description, i);
    }
    index_free(&sharers.ports);
    for (size_t i = 0; i < image->processes.count; i++)
        all[i].group = group_of(image, i);
    for (size_t i = 0; sharers.terminals && i < image->processes.count; i++)
        all[i].has_terminal = all[i].group == all[sharers.terminals - 1].group;
}
