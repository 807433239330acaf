/* POSIX message queues. Those with a name belong to no process, and are all made anew at every
 * restore. A queue cannot be looked into, so its messages are taken and put back. */
#include <mqueue.h>
#include <sys/vfs.h>

#include "base/io.h"
#include "jail/mounts.h"
#include "proc/fd/table.h"
#include "proc/state/sysv.h"

enum { QUEUE_MAGIC = 0x19800202 };

/* A queue's content is this, and then each message's head and bytes. */
struct facts {
    int64_t most, message_size;
    uint32_t mode, user, group, padding;
};

struct head {
    uint32_t priority, size;
};

bool mqueue_is_behind(const struct processes *processes, const struct description *description)
{
    struct statfs system;
    return usage_has(processes->usage.reports, REPORT_QUEUE) && S_ISREG(description->mode) &&
           strrchr(description->path, '/') == description->path &&
           statfs(SHORT_TEXT("/proc/%d/fd/%d", description->holder->host, description->fd),
                  &system) == 0 &&
           system.f_type == QUEUE_MAGIC;
}

static int put_messages(int fd, const buffer *content)
{
    struct head head;
    for (size_t at = sizeof(struct facts); at + sizeof head <= content->count; at += head.size) {
        memcpy(&head, content->at + at, sizeof head);
        at += sizeof head;
        if (head.size > content->count - at ||
            mq_send(fd, content->at + at, head.size, head.priority) < 0)
            return fail(-ENOBUFS, "its messages do not fit");
    }
    return 0;
}

/* `fd` is any handle on it. */
static int save(int fd, buffer *content)
{
    struct mq_attr limits;
    struct stat status;
    auto_vec buffer text = {0};
    auto_fd int own = reopen(fd, O_RDWR | O_NONBLOCK);
    TRY(own);
    TRY(read_whole(own, &text));
    const char *listener = strstr(text.at, "NOTIFY_PID:");
    if (listener && strtol(listener + strlen("NOTIFY_PID:"), NULL, 10))
        return fail(-ENOTSUP, "a process waits in mq_notify for a POSIX message queue");
    if (mq_getattr(own, &limits) < 0 || fstat(own, &status) < 0)
        return fail_errno("examine a message queue");
    struct facts facts = {limits.mq_maxmsg, limits.mq_msgsize, status.st_mode,
                          status.st_uid,    status.st_gid,     0};
    auto_free char *bytes = allocate((size_t)limits.mq_msgsize, 1);
    struct head head;
    buffer_add(content, &facts, sizeof facts);
    for (ssize_t got;
         (got = mq_receive(own, bytes, (size_t)facts.message_size, &head.priority)) >= 0;) {
        head.size = (uint32_t)got;
        buffer_add(content, &head, sizeof head);
        buffer_add(content, bytes, head.size);
    }
    return put_messages(own, content);
}

static int make(const char *name, const buffer *content)
{
    struct facts facts;
    if (content->count < sizeof facts)
        return fail(-EBADMSG, "a message queue is damaged");
    memcpy(&facts, content->at, sizeof facts);
    struct mq_attr limits = {.mq_maxmsg = facts.most, .mq_msgsize = facts.message_size};
    auto_fd int fd = mq_open(name, O_RDWR | O_CREAT | O_EXCL | O_NONBLOCK, 0600, &limits);
    if (fd < 0 || fchown(fd, facts.user, facts.group) < 0 || fchmod(fd, facts.mode & ALLPERMS) < 0)
        return fail_errno("make the message queue %s", name);
    TRY(put_messages(fd, content));
    return take_fd(&fd);
}

/* Returns a directory of all that have a name. */
static int list_named(const struct jail *jail, string_list *names)
{
    TRY(ipc_enter(jail));
    auto_fd int mount = mount_make("mqueue", NULL, NULL, 0);
    if (mount < 0)
        return fail_errno("list its message queues");
    auto_fd int dir = open_dir(mount, ".");
    TRY(dir);
    TRY(list_dir(dir, names));
    return take_fd(&mount);
}

int mqueues_capture(const struct processes *processes, struct fd_table *table)
{
    if (!usage_has(processes->usage.reports, REPORT_QUEUE))
        return 0;
    auto_strings string_list names = {0};
    auto_fd int dir = list_named(processes->jail, &names);
    TRY(dir);
    vec_each(name, &names) {
        auto_fd int fd = open_at(dir, *name, O_PATH);
        TRY(fd);
        vec_push(&table->queues, (struct named_queue){format_string("/%s", *name), {0}});
        TRY(save(fd, &vec_last(&table->queues)->content));
    }
    return 0;
}

int mqueues_restore(const struct processes *processes, const struct fd_table *table)
{
    if (!usage_has(processes->usage.reports, REPORT_QUEUE))
        return 0;
    auto_strings string_list names = {0};
    auto_fd int dir = list_named(processes->jail, &names);
    TRY(dir);
    vec_each(name, &names)
        unlinkat(dir, *name, 0);
    vec_each(queue, &table->queues) {
        auto_fd int fd = make(queue->name, &queue->content);
        TRY(fd);
    }
    return 0;
}

static bool mqueue_matches(const struct description *description)
{
    return description->family == FAMILY_OF_QUEUES;
}

static int mqueue_capture(const struct fd_context *context, struct fd_table *table,
                          struct description *description)
{
    (void)context;
    buffer *content = &table->channels.at[description->channel].state.content;
    if (!path_is_deleted(description->path) || content->count)
        return 0;
    auto_fd int fd = description_borrow(description);
    return fd < 0 ? fd : save(fd, content);
}

static int mqueue_create(const struct fd_context *context, const struct fd_table *table,
                         const struct description *description)
{
    int access = description->flags & O_ACCMODE, *anchor = &context->anchors[description->channel];
    TRY(ipc_enter(context->jail));
    if (!path_is_deleted(description->path)) {
        int fd = mq_open(description->path, access);
        return fd < 0 ? fail_errno("open %s", description->path) : fd;
    }
    char passing[32] = "/deltabox-";
    random_hex(passing + strlen(passing), 12);
    if (*anchor < 0)
        *anchor = make(passing, &table->channels.at[description->channel].state.content);
    mq_unlink(passing);
    return *anchor < 0 ? *anchor : reopen(*anchor, access);
}

const struct fd_kind mqueue_kind = {"a message queue", mqueue_matches, mqueue_capture,
                                    mqueue_create, .has_channel = true};
