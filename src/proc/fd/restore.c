#include "proc/fd/restore.h"

#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#include "base/io.h"
#include "proc/state/state.h"

enum {
    /* Descriptors in flight must fit a socket's buffer. */
    SEND_AT_ONCE = 128,
};

static int first_free(const slot_list *slots)
{
    int fd = 1;
    vec_each(slot, slots)
        fd += slot->fd == fd;
    return fd;
}

/* Leaves the process with one descriptor, `control`, and returns the other end of it. */
static int open_socket(struct process *process, int control)
{
    auto_plan struct plan plan = {0};
    remote_address ends = plan_data(&plan, NULL, 2 * sizeof(int));
    plan_add(&plan, close_range, 0, UINT_MAX, 0);
    plan_add(&plan, socketpair, AF_UNIX, SOCK_SEQPACKET, 0, ends);
    if (control != 1) {
        plan_add(&plan, dup3, 1, control, 0);
        plan_add(&plan, close, 1);
    }
    TRY(plan_run(&plan, process->tasks.at));
    int ours = pidfd_getfd(process->pidfd, 0, 0);
    return ours < 0 ? fail_errno("take its socket") : ours;
}

static remote_address plan_inbox(struct plan *plan)
{
    struct iovec byte = {(void *)plan_data(plan, NULL, 1), 1};
    struct msghdr header = {.msg_iov = (void *)plan_data(plan, &byte, sizeof byte),
                            .msg_iovlen = 1,
                            .msg_control = (void *)plan_data(plan, NULL, CMSG_SPACE(sizeof(int))),
                            .msg_controllen = CMSG_SPACE(sizeof(int))};
    return plan_data(plan, &header, sizeof header);
}

/* Slots are filled from the highest down, so each descriptor arrives as number 0. */
static int install(struct process *process, const slot_list *slots, const int *made, int ours)
{
    int control = first_free(slots);
    size_t left = slots->count;
    do {
        auto_plan struct plan plan = {0};
        remote_address inbox = plan_inbox(&plan);
        for (size_t sent = 0; left && sent < SEND_AT_ONCE; sent++) {
            const struct slot *slot = &slots->at[--left];
            TRY(send_with_fds(ours, "", 1, &made[slot->description], 1));
            plan_add(&plan, close, 0);
            plan_add(&plan, recvmsg, control, inbox,
                     MSG_DONTWAIT | (slot->close_on_exec ? MSG_CMSG_CLOEXEC : 0));
            if (slot->fd)
                plan_add(&plan, dup3, 0, slot->fd, slot->close_on_exec ? O_CLOEXEC : 0);
        }
        if (!left && (!slots->count || slots->at[0].fd))
            plan_add(&plan, close, 0);
        if (!left)
            plan_add(&plan, close, control);
        TRY(plan_run(&plan, process->tasks.at));
    } while (left);
    return 0;
}

static int map_nameless(const struct fd_restore *restore, const struct fd_member *member, int ours)
{
    vec_each(mapping, &restore->saved->mappings) {
        if (mapping->pid != member->process->status.pid || member->keeps_mappings)
            continue;
        auto_plan struct plan plan = {0};
        int anchor = nameless_anchor(&restore->context, restore->saved, mapping->channel);
        TRY(anchor);
        TRY(send_with_fds(ours, "", 1, &anchor, 1));
        remote_address inbox = plan_inbox(&plan);
        plan_add(&plan, close, 0);
        plan_add(&plan, recvmsg, first_free(member->saved), inbox, MSG_DONTWAIT);
        if (!mapping->size && mapping->protection)
            state_plan_exec_facts(&plan, member->image, true);
        else if (!mapping->size)
            plan_add(&plan, fchdir, 0);
        else
            plan_add(&plan, mmap, mapping->start, mapping->size, mapping->protection,
                     (mapping->shared ? MAP_SHARED : MAP_PRIVATE) | MAP_FIXED, 0, mapping->offset);
        TRY(plan_run(&plan, member->process->tasks.at));
    }
    return 0;
}

enum step { PREPARE, CREATE, FILL, COMPLETE };

static int take_step(const struct fd_restore *restore, enum step step, size_t index)
{
    const struct description *saved = &restore->saved->descriptions.at[index];
    const struct fd_context *context = &restore->context;
    int *fd = &context->made[index];
    if (step == PREPARE)
        return saved->kind->prepare ? saved->kind->prepare(context, restore->saved, saved) : 0;
    if (step == CREATE)
        return *fd >= 0 ? 0 : (*fd = saved->kind->create(context, restore->saved, saved));
    if (step == FILL)
        return saved->kind->fill ? saved->kind->fill(context, restore->saved, saved) : 0;
    if (saved->kind == &inotify_kind)
        vec_push(context->watchers, dup(*fd));
    if (saved->kind->complete && !restore->kept[index])
        TRY(saved->kind->complete(context, restore->saved, saved, *fd));
    return description_place(saved, *fd);
}

static void need(const struct fd_table *table, int index, bool *needed)
{
    if (needed[index])
        return;
    needed[index] = true;
    vec_each(passed, &table->descriptions.at[index].passed)
        need(table, *passed, needed);
}

static int create_all(const struct fd_restore *restore)
{
    size_t count = restore->saved->descriptions.count;
    auto_free bool *needed = allocate(count, sizeof *needed);
    vec_each(member, &restore->to_replace)
        vec_each(slot, member->saved)
            need(restore->saved, slot->description, needed);
    for (enum step step = PREPARE; step <= COMPLETE; step++) {
        for (size_t i = 0; i < count; i++) {
            const struct description *saved = &restore->saved->descriptions.at[i];
            int result = needed[i] ? take_step(restore, step, i) : 0;
            if (result < 0)
                return fail_context(result, "descriptor %d of pid %d, %s", saved->fd,
                                    saved->holder_pid, saved->kind->name);
        }
    }
    return 0;
}

void fd_plan_inside(const struct processes *processes, const struct fd_table *saved, size_t process,
                    pid_t pid, bool are_kept, struct plan *plan)
{
    bool has_owners = usage_has(processes->usage.reports, REPORT_OWNER);
    /* A lease takes an owner, so it comes first. */
    locks_plan(plan, saved, pid);
    vec_each(slot, &saved->slots.at[process]) {
        const struct description *held = &saved->descriptions.at[slot->description];
        if (held->holder_pid != pid || held->fd != slot->fd)
            continue;
        if (held->kind->plan)
            held->kind->plan(plan, held, are_kept);
        owner_plan(plan, held, has_owners && (are_kept || slot->locked));
    }
}

/* Closing an inotify takes milliseconds, so one that has the same watches serves again. */
static void keep_inotify(const struct fd_restore *restore, const struct fd_member *member)
{
    for (size_t i = 0; member->live && i < member->live->count && i < member->saved->count; i++) {
        int index = member->saved->at[i].description;
        const struct description *saved = &restore->saved->descriptions.at[index];
        const struct description *live =
            &restore->live->descriptions.at[member->live->at[i].description];
        if (!restore->kept[index] && saved->kind == live->kind && saved->fd == live->fd &&
            saved->holder_pid == live->holder_pid && saved->kind == &inotify_kind &&
            inotify_same_watches(saved, live))
            restore->kept[index] = (restore->context.made[index] = description_borrow(live)) >= 0;
    }
}

static int replace_all(const struct fd_restore *restore, int *sockets)
{
    const member_list *members = &restore->to_replace;
    vec_each(member, members)
        keep_inotify(restore, member);
    for (size_t i = 0; i < members->count; i++)
        TRY(sockets[i] = open_socket(members->at[i].process, first_free(members->at[i].saved)));
    TRY(create_all(restore));
    for (size_t i = 0; i < members->count; i++) {
        const struct fd_member *member = &members->at[i];
        TRY(fail_in_process(member->process, map_nameless(restore, member, sockets[i])));
        TRY(fail_in_process(member->process, install(member->process, member->saved,
                                                     restore->context.made, sockets[i])));
    }
    nameless_seal(&restore->context, restore->saved);
    return 0;
}

int fd_restore_finish(struct fd_restore *restore)
{
    size_t descriptions = restore->saved->descriptions.count,
           channels = restore->saved->channels.count;
    size_t count = 2 * descriptions + 3 * channels + restore->to_replace.count;
    if (!restore->to_replace.count)
        return 0;
    auto_free int *fds = allocate(count, sizeof *fds);
    memset(fds, -1, count * sizeof *fds);
    restore->context.made = fds;
    restore->context.lost_peers = fds + descriptions;
    restore->context.anchors = fds + 2 * descriptions;
    restore->context.pipe_ends = fds + 2 * descriptions + channels;
    auto_free bool *kept = restore->kept = allocate(descriptions, sizeof *kept);
    int result = replace_all(restore, fds + 2 * descriptions + 3 * channels);
    for (size_t i = 0; i < count; i++)
        close_fd(&fds[i]);
    return result;
}

void fd_restore_free(struct fd_restore *restore)
{
    vec_free(&restore->to_replace);
}
