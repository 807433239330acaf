/* Lets a group keep its shared anonymous memory, and rewinds what that holds. Each process must map
 * it where and as it did, the same ones must share it, and nobody else may reach it. */
#include <sys/mman.h>

#include "base/error.h"
#include "proc/fd/pairing.h"
#include "proc/fd/restore.h"
#include "proc/memory/advice.h"

struct match {
    const struct mapping *saved;
    struct shared_range live;
};

struct matching {
    VEC(struct match) all;
    struct pairing channels;
};

static void matching_free(struct matching *matching)
{
    vec_free(&matching->all);
    pairing_free(&matching->channels);
}

static bool pinned_may_map(const struct processes *processes, const struct area *area)
{
    vec_each(process, &processes->pinned) {
        if (process_is_zombie(*process))
            continue;
        if (!(*process)->is_inspected)
            return true;
        vec_each(theirs, &(*process)->memory.layout->areas)
            if (theirs->device == area->device && theirs->inode == area->inode)
                return true;
    }
    return false;
}

static bool can_become(const struct fd_restore *restore, const struct fd_member *member,
                       const struct mapping *live, const struct mapping *saved)
{
    const struct channel *channel = &restore->saved->channels.at[saved->channel];
    struct layout *layout = member->process->memory.layout;
    const struct area *now = layout_find(layout, live->start),
                      *was = layout_find(member->image->layout, saved->start);
    /* A channel has a mode if a descriptor led to it. */
    return saved->start == live->start && saved->size == live->size &&
           saved->offset == live->offset && saved->protection == live->protection &&
           saved->shared && saved->protection & PROT_WRITE && !channel->mode &&
           !channel->other_name && was && area_is_anonymous_shared(now) &&
           advice_read(member->process->dir, false, layout) == 0 && advice_can_become(now, was) &&
           !pinned_may_map(restore->context.processes, now);
}

static const struct mapping *next_of(const struct fd_table *table, pid_t pid, size_t *index)
{
    while (*index < table->mappings.count)
        if (table->mappings.at[(*index)++].pid == pid)
            return &table->mappings.at[*index - 1];
    return NULL;
}

static bool match_member(const struct fd_restore *restore, const struct fd_member *member,
                         struct matching *matching)
{
    pid_t pid = member->process->status.pid;
    for (size_t i = 0, j = 0;;) {
        struct match match = {.saved = next_of(restore->saved, pid, &i)};
        const struct mapping *live = next_of(restore->live, pid, &j);
        if (!match.saved || !live)
            return !match.saved && !live;
        if (!mapping_is_shared_memory(live, &match.live) ||
            !can_become(restore, member, live, match.saved) ||
            !pair(&matching->channels, match.saved->channel, live->channel))
            return false;
        vec_push(&matching->all, match);
    }
}

static bool others_reach(const struct fd_table *live, const struct matching *matching)
{
    size_t mappings = 0;
    vec_each(description, &live->descriptions)
        if (description->channel >= 0 && matching->channels.to_saved[description->channel])
            return true;
    vec_each(mapping, &live->mappings)
        mappings += matching->channels.to_saved[mapping->channel] != 0;
    return mappings != matching->all.count;
}

/* A child has its parent's mappings. */
static bool is_repeat(const struct matching *matching, const struct match *match)
{
    for (const struct match *earlier = matching->all.at; earlier < match; earlier++)
        if (earlier->saved->channel == match->saved->channel &&
            earlier->live.offset == match->live.offset && earlier->live.size == match->live.size)
            return true;
    return false;
}

int mappings_keep(const struct fd_restore *restore, member_list *group)
{
    scoped(matching_free) struct matching matching = {
        .channels = pairing_new(restore->saved->channels.count, restore->live->channels.count)};
    vec_each(member, group)
        if (!member->live || !match_member(restore, member, &matching))
            return 0;
    if (!matching.all.count || others_reach(restore->live, &matching))
        return 0;
    vec_each(match, &matching.all)
        if (!is_repeat(&matching, match))
            TRY(shared_rewind(&match->live,
                              restore->saved->channels.at[match->saved->channel].content));
    vec_each(member, group)
        member->keeps_mappings = true;
    return 0;
}
