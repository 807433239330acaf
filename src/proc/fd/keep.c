/* Lets a group keep its descriptors, if they are as they were saved or can be made so. */
#include "proc/fd/restore.h"

#include <fcntl.h>

#include "proc/fd/pairing.h"

/* What does not tell one description from another. */
enum { OPENING_FLAGS = KERNEL_O_LARGEFILE | O_NOFOLLOW | O_DIRECTORY };

static bool same_object(const struct fd_restore *restore, struct pairing *channels,
                        const struct description *saved, const struct description *live)
{
    if (saved->kind != live->kind || (!saved->kind->can_stay && !saved->kind->equal) ||
        (saved->flags ^ live->flags) & ~(STATUS_FLAGS | OPENING_FLAGS))
        return false;
    if (saved->kind->can_stay && saved->kind != &pipe_kind && strcmp(saved->path, live->path) != 0)
        return false;
    return saved->channel < 0 || (pair(channels, saved->channel, live->channel) &&
                                  restore->saved->channels.at[saved->channel].stream ==
                                      restore->live->channels.at[live->channel].stream);
}

static bool same_shape(const struct fd_restore *restore, const member_list *members,
                       struct pairing *descriptions, struct pairing *channels)
{
    vec_each(member, members) {
        vec_each(mapping, &restore->saved->mappings)
            if (mapping->pid == member->process->status.pid && !member->keeps_mappings)
                return false;
        if (!member->live || member->live->count != member->saved->count)
            return false;
        for (size_t i = 0; i < member->saved->count; i++) {
            const struct slot *saved = &member->saved->at[i], *live = &member->live->at[i];
            if (saved->fd != live->fd || saved->locked || live->locked ||
                saved->close_on_exec != live->close_on_exec ||
                !pair(descriptions, saved->description, live->description) ||
                !same_object(restore, channels,
                             &restore->saved->descriptions.at[saved->description],
                             &restore->live->descriptions.at[live->description]))
                return false;
        }
    }
    return true;
}

/* The kinds that have more to them than a path and a position. */
static bool same_states(const struct fd_restore *restore, const struct pairing *descriptions)
{
    const struct description *all = restore->live->descriptions.at;
    for (size_t i = 0; i < restore->saved->descriptions.count; i++) {
        const struct description *saved = &restore->saved->descriptions.at[i];
        if (!descriptions->to_live[i] || saved->kind->can_stay)
            continue;
        int peer = saved->peer < 0 ? 0 : descriptions->to_live[saved->peer];
        scoped(description_free) struct description live =
            description_copy(&all[descriptions->to_live[i] - 1]);
        live.peer = peer - 1;
        if (!saved->kind->equal(&restore->context, restore->live, saved, &live))
            return false;
    }
    return true;
}

static int adjust(const struct description *saved, const struct description *live,
                  const struct channel *channel)
{
    bool refill = channel && !channel->stream;
    bool differs = saved->position != live->position || (saved->flags ^ live->flags) & STATUS_FLAGS;
    if (!differs && !refill && !saved->kind->rewind)
        return 0;
    auto_fd int fd = description_borrow(live);
    TRY(fd);
    if (refill)
        TRY(pipe_restore(fd, &channel->state));
    if (saved->kind->rewind)
        TRY(saved->kind->rewind(saved, fd));
    return differs ? description_place(saved, fd) : 0;
}

static int keep_all(const struct fd_restore *restore, const struct pairing *descriptions,
                    struct pairing *channels)
{
    for (size_t i = 0; i < restore->saved->descriptions.count; i++) {
        const struct description *saved = &restore->saved->descriptions.at[i];
        if (!descriptions->to_live[i])
            continue;
        const struct description *live =
            &restore->live->descriptions.at[descriptions->to_live[i] - 1];
        if (saved->kind == &inotify_kind)
            vec_push(restore->context.watchers, description_borrow(live));
        /* Each channel is filled once. */
        bool fill = saved->channel >= 0 && channels->to_live[saved->channel];
        if (fill)
            channels->to_live[saved->channel] = 0;
        TRY(adjust(saved, live, fill ? &restore->saved->channels.at[saved->channel] : NULL));
    }
    return 0;
}

int fd_restore_group(struct fd_restore *restore, member_list *group)
{
    TRY(mappings_keep(restore, group));
    scoped(pairing_free) struct pairing descriptions =
        pairing_new(restore->saved->descriptions.count, restore->live->descriptions.count);
    scoped(pairing_free) struct pairing channels =
        pairing_new(restore->saved->channels.count, restore->live->channels.count);
    if (same_shape(restore, group, &descriptions, &channels) &&
        same_states(restore, &descriptions)) {
        TRY(keep_all(restore, &descriptions, &channels));
        return 1;
    }
    vec_each(member, group)
        vec_push(&restore->to_replace, *member);
    return 0;
}
