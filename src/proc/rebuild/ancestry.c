#include "proc/rebuild/ancestry.h"

static size_t index_of(const struct image *image, pid_t pid)
{
    const struct process_image *found = image_find(image, pid);
    return found ? (size_t)(found - image->processes.at) : FROM_INIT;
}

static size_t parent_of(const struct image *image, size_t index)
{
    return index_of(image, image->processes.at[index].parent);
}

static pid_t session_of(const struct image *image, size_t index)
{
    return index == FROM_INIT ? 0 : image->processes.at[index].status.session;
}

static bool is_leader(const struct image *image, size_t index)
{
    return index != FROM_INIT && session_of(image, index) == image->processes.at[index].status.pid;
}

static bool is_at_or_below(const struct image *image, size_t index, size_t ancestor)
{
    while (index != ancestor && index != FROM_INIT)
        index = parent_of(image, index);
    return index == ancestor;
}

/* Whether a session cannot begin below this process. */
static bool began_elsewhere(const struct image *image, pid_t session, size_t index)
{
    size_t leader = index_of(image, session);
    if (leader != FROM_INIT)
        return !is_at_or_below(image, leader, index);
    while (index != FROM_INIT && session_of(image, index) != session)
        index = parent_of(image, index);
    return index != FROM_INIT;
}

/* Children come after their parents, so what they need passes upwards. */
static void choose_sessions(const struct image *image, struct descent *descents)
{
    for (size_t i = image->processes.count; i-- > 0;) {
        size_t parent = parent_of(image, i);
        if (!is_leader(image, i))
            descents[i].session = session_of(image, i);
        pid_t session = descents[i].session;
        if (!session || session == session_of(image, parent) || !is_leader(image, parent))
            continue;
        if (began_elsewhere(image, session, parent) ||
            (!descents[parent].session && index_of(image, session) == FROM_INIT))
            descents[parent].session = session;
    }
}

/* An orphan can only move upwards, so a stand-in begins below all that adopt from its session. */
static size_t lowest_adopter(const struct image *image, const struct descent *descents,
                             pid_t session)
{
    size_t lowest = FROM_INIT;
    for (size_t i = 0; i < image->processes.count; i++)
        if (descents[i].how == ADOPTED && descents[i].session == session &&
            is_at_or_below(image, parent_of(image, i), lowest))
            lowest = parent_of(image, i);
    return lowest;
}

static bool comes_from_init(const struct descent *descents, size_t count, size_t index)
{
    for (size_t steps = 0; index != FROM_INIT && steps < count; steps++)
        index = descents[index].source;
    return index == FROM_INIT;
}

int ancestry_plan(const struct image *image, struct descent *descents)
{
    size_t count = image->processes.count;
    choose_sessions(image, descents);
    for (size_t i = 0; i < count; i++) {
        struct descent *own = &descents[i];
        size_t parent = own->source = parent_of(image, i);
        if (own->session && own->session != session_of(image, parent))
            own->how = parent != FROM_INIT && descents[parent].session == own->session
                           ? FORKED_BEFORE_SETSID
                           : ADOPTED;
    }
    for (size_t i = 0; i < count; i++) {
        if (descents[i].how != ADOPTED)
            continue;
        size_t leader = index_of(image, descents[i].session);
        descents[i].source =
            leader != FROM_INIT ? leader : lowest_adopter(image, descents, descents[i].session);
    }
    for (size_t i = 0; i < count; i++)
        if (descents[i].how == ADOPTED &&
            !(is_at_or_below(image, descents[i].source, parent_of(image, i)) &&
              comes_from_init(descents, count, i)))
            return fail_in_pid(image->processes.at[i].status.pid,
                               image->processes.at[i].status.name,
                               fail(-ENOTSUP, "it came to its parent from another session "
                                              "in a way that cannot be repeated"));
    return 0;
}
