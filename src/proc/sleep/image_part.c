#include "proc/sleep/image_part.h"

struct copier {
    struct fd_table *to;
    const struct fd_table *from;
    int *descriptions, *channels; /* for each of `from`, its index in `to` plus one */
};

static void *copy_optional(const void *data, size_t size)
{
    return data ? copy_bytes(data, size) : NULL;
}

static char *copy_text(const char *text)
{
    return text ? copy_string(text) : NULL;
}

static int add_channel(const struct copier *copier, int index)
{
    if (index >= 0 && !copier->channels[index]) {
        const struct channel *from = &copier->from->channels.at[index];
        struct channel copy = *from;
        vec_assign(&copy.state.content, &from->state.content);
        copy.path = copy_text(from->path);
        pages_hold(copy.content);
        copier->channels[index] = (int)vec_push(&copier->to->channels, copy) + 1;
    }
    return index < 0 ? -1 : copier->channels[index] - 1;
}

static int add_description(const struct copier *copier, int index)
{
    if (index >= 0 && !copier->descriptions[index]) {
        const struct description *from = &copier->from->descriptions.at[index];
        struct description copy = description_copy(from);
        vec_assign(&copy.state, &from->state);
        vec_assign(&copy.options, &from->options);
        vec_assign(&copy.passed, &from->passed);
        pages_hold(copy.stream.pages);
        copy.channel = add_channel(copier, from->channel);
        size_t own = vec_push(&copier->to->descriptions, copy);
        copier->descriptions[index] = (int)own + 1;
        int peer = add_description(copier, from->peer);
        copier->to->descriptions.at[own].peer = peer;
    }
    return index < 0 ? -1 : copier->descriptions[index] - 1;
}

static void add_descriptors(const struct copier *copier, const slot_list *slots, pid_t pid)
{
    slot_list own;
    vec_assign(&own, slots);
    for (size_t i = 0; i < slots->count; i++)
        own.at[i].description = add_description(copier, slots->at[i].description);
    vec_push(&copier->to->slots, own);
    vec_each(lock, &copier->from->locks)
        if (lock->pid == pid)
            vec_push(&copier->to->locks, *lock);
    vec_each(mapping, &copier->from->mappings) {
        if (mapping->pid != pid)
            continue;
        vec_push(&copier->to->mappings, *mapping);
        vec_last(&copier->to->mappings)->channel = add_channel(copier, mapping->channel);
    }
}

static struct process_image copy_process(const struct process_image *from)
{
    struct process_image copy = *from;
    copy.program = copy_text(from->program);
    copy.directory = copy_text(from->directory);
    copy.layout = from->layout ? layout_hold(from->layout) : NULL;
    pages_hold(copy.pages);
    vec_assign(&copy.rings, &from->rings);
    vec_assign(&copy.timers, &from->timers);
    vec_assign(&copy.pending, &from->pending);
    vec_assign(&copy.threads, &from->threads);
    for (size_t i = 0; i < copy.threads.count; i++) {
        struct thread_image *thread = &copy.threads.at[i];
        vec_assign(&thread->vectors, &from->threads.at[i].vectors);
        vec_assign(&thread->pending, &from->threads.at[i].pending);
        thread->credentials =
            copy_optional(from->threads.at[i].credentials, sizeof *thread->credentials);
    }
    return copy;
}

void image_add_part(struct image *to, const struct image *from, const bool *chosen)
{
    auto_free int *descriptions = allocate(from->fds.descriptions.count, sizeof(int));
    auto_free int *channels = allocate(from->fds.channels.count, sizeof(int));
    struct copier copier = {&to->fds, &from->fds, descriptions, channels};
    for (size_t i = 0; i < from->processes.count; i++) {
        if (!chosen[i])
            continue;
        vec_push(&to->processes, copy_process(&from->processes.at[i]));
        add_descriptors(&copier, &from->fds.slots.at[i], from->processes.at[i].status.pid);
    }
    image_find_groups(to);
}
