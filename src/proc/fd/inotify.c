/* inotify. Its queue cannot be looked into or filled, so it is saved only while that is empty. */
#include <sys/inotify.h>
#include <sys/ioctl.h>

#include "base/io.h"
#include "proc/fd/table.h"
#include "proc/fd/watched.h"

/* A description's state is one of these and a path for each watch. For a deleted file that is
 * "#" and its channel. */
struct watch {
    int32_t number;
    uint32_t mask;
};

struct listed {
    struct watch watch;
    uint64_t inode, device;
};

static bool inotify_matches(const struct description *description)
{
    return strcmp(description->path, "anon_inode:inotify") == 0;
}

static int by_number(const void *a, const void *b)
{
    return ((const struct watch *)a)->number - ((const struct watch *)b)->number;
}

/* inotify wd:3 ino:9e7e sdev:800013 mask:800afce ignored_mask:0 ... */
static struct listed parse(char *at)
{
    struct listed listed = {.watch.number = (int32_t)strtol(strchr(at, ':') + 1, &at, 16)};
    listed.inode = strtoull(at + strlen(" ino:"), &at, 16);
    listed.device = strtoull(at + strlen(" sdev:"), &at, 16);
    listed.watch.mask = (uint32_t)strtoul(at + strlen(" mask:"), NULL, 16);
    return listed;
}

/* The channel of a file with no name that is open, or -1. */
static int find_deleted(const struct fd_table *table, uint64_t inode)
{
    vec_each(each, &table->descriptions)
        if ((each->kind == &nameless_kind || each->kind == &deleted_dir_kind) &&
            strtoull(description_field(each, "\nino:"), NULL, 10) == inode)
            return each->channel;
    return -1;
}

static int open_watched(const struct fd_context *context, const struct fd_table *table,
                        const char *path)
{
    if (*path != '#')
        return open_in_root(context->jail->root, path, O_PATH);
    size_t channel = strtoul(path + 1, NULL, 10);
    if (channel >= table->channels.count || !table->channels.at[channel].path)
        return fail(-EBADMSG, "a watch is damaged");
    int anchor = nameless_anchor(context, table, (int)channel);
    return anchor < 0 ? anchor : reopen(anchor, O_PATH);
}

static int inotify_capture(const struct fd_context *context, struct fd_table *table,
                           struct description *description)
{
    auto_fd int fd = description_borrow(description);
    TRY(fd);
    if (pipe_pending(fd))
        return fail(-EAGAIN, "events wait in it to be read");
    auto_vec VEC(struct listed) all = {0};
    for (char *at = description->info; (at = strstr(at, "\ninotify wd:")); at++)
        vec_push(&all, parse(at));
    if (all.count)
        qsort(all.at, all.count, sizeof *all.at, by_number);
    vec_each(each, &all) {
        const char *path = watched_find(context->processes->watched, context->jail->root,
                                        each->device, each->inode);
        int deleted = path ? -1 : find_deleted(table, each->inode);
        const char *mark = SHORT_TEXT("#%d", deleted);
        path = deleted < 0 ? path : mark;
        if (!path)
            return fail(-EAGAIN, "what its watch %d is on has no name", each->watch.number);
        buffer_add(&description->state, &each->watch, sizeof each->watch);
        buffer_add_string(&description->state, path);
    }
    return 0;
}

static int inotify_make(const struct fd_context *context, const struct fd_table *table,
                        const struct description *description)
{
    (void)context, (void)table, (void)description;
    int fd = inotify_init1(IN_CLOEXEC);
    return fd < 0 ? fail_errno("make it (see the sysctl fs.inotify.max_user_instances)") : fd;
}

/* After the making of other descriptors, which can make their files anew. */
static int inotify_complete(const struct fd_context *context, const struct fd_table *table,
                            const struct description *description, int fd)
{
    const buffer *state = &description->state;
    for (size_t at = 0; at + sizeof(struct watch) < state->count;) {
        struct watch watch;
        memcpy(&watch, state->at + at, sizeof watch);
        const char *path = state->at + at + sizeof watch;
        at += sizeof watch + strlen(path) + 1;
        auto_fd int target = open_watched(context, table, path);
        TRY(target);
        if (ioctl(fd, _IOW('I', 0, int32_t) /* the next number */, watch.number) < 0 ||
            inotify_add_watch(fd, FD_PATH(target), watch.mask) < 0)
            return fail_errno("watch %s", path);
        watched_note(context->processes->watched, context->jail->root, target);
    }
    return 0;
}

bool inotify_same_watches(const struct description *saved, const struct description *live)
{
    return strcmp(saved->info, live->info) == 0;
}

static bool inotify_equal(const struct fd_context *context, const struct fd_table *table,
                          const struct description *saved, struct description *live)
{
    (void)context, (void)table;
    return inotify_same_watches(saved, live);
}

const struct fd_kind inotify_kind = {"an inotify",
                                     inotify_matches,
                                     inotify_capture,
                                     inotify_make,
                                     .complete = inotify_complete,
                                     .equal = inotify_equal};

void inotify_hold_quiet(const struct fd_table *table, fd_list *held)
{
    vec_each(description, &table->descriptions) {
        auto_fd int fd = description->kind == &inotify_kind ? description_borrow(description) : -1;
        if (fd >= 0 && !pipe_pending(fd))
            vec_push(held, take_fd(&fd));
    }
}

void inotify_discard_ours(fd_list *held)
{
    static char events[65536];
    vec_each(fd, held)
        while (pipe_pending(*fd) && read(*fd, events, sizeof events) > 0)
            ;
    fd_list_close(held);
}
