#include "proc/sleep/untouched.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "base/io.h"
#include "proc/fd/socket/unix.h"
#include "proc/sleep/waits.h"
#include "proc/state/state.h"

static const slot_list *slots_of(const struct image *image, const struct process_image *saved)
{
    return &image->fds.slots.at[saved - image->processes.at];
}

static bool is_quiet_socket(const struct description *description)
{
    const struct socket_state *state = socket_state(description);
    bool is_inside = state->role == SOCKET_CONNECTED && description->peer >= 0 &&
                     (description->kind == &unix_kind || state->type == SOCK_STREAM);
    return (is_inside || state->role == SOCKET_LISTENING) &&
           description->state.count == sizeof *state && !description->stream.size &&
           !description->passed.count;
}

static bool is_covered(const struct description *description, bool is_recent)
{
    const struct fd_kind *kind = description->kind;
    if (description->flags & O_ASYNC)
        return false;
    if (kind == &unix_kind || kind == &inet_kind)
        return is_quiet_socket(description);
    return kind == &file_kind || kind == &pipe_kind || kind == &epoll_kind ||
           kind == &eventfd_kind || kind == &signalfd_kind || kind == &nameless_kind ||
           (kind == &timerfd_kind && is_recent);
}

static bool has_running_timer(const struct process_image *saved)
{
    for (size_t i = 0; i < COUNT(saved->answers.timers); i++)
        if (timerisset(&saved->answers.timers[i].it_value))
            return true;
    vec_each(timer, &saved->timers)
        if (timer->left.it_value.tv_sec || timer->left.it_value.tv_nsec)
            return true;
    return false;
}

/* Whether it has a file open or mapped by a name that is gone. */
static bool has_nameless(const struct image *image, const struct process_image *saved,
                         bool with_other_name)
{
    const struct fd_table *fds = &image->fds;
    vec_each(mapping, &fds->mappings)
        if (mapping->pid == saved->status.pid &&
            (!with_other_name || fds->channels.at[mapping->channel].other_name))
            return true;
    vec_each(slot, slots_of(image, saved)) {
        const struct description *description = &fds->descriptions.at[slot->description];
        if (description->kind == &nameless_kind &&
            (!with_other_name || fds->channels.at[description->channel].other_name))
            return true;
    }
    return false;
}

bool untouched_can_tell(const struct image *image, const struct process_image *saved,
                        const struct rest *rest)
{
    bool is_recent = monotonic_ns() - rest->since < REST_LEAST_NS;
    vec_each(thread, &saved->threads)
        if (thread->pending.count)
            return false;
    vec_each(slot, slots_of(image, saved))
        if (!is_covered(&image->fds.descriptions.at[slot->description], is_recent))
            return false;
    return !saved->has_terminal && !saved->pending.count && !saved->rings.count &&
           (is_recent || !has_running_timer(saved)) && !has_nameless(image, saved, true);
}

bool untouched_only_if_alone(const struct image *image, const struct process_image *saved)
{
    return has_nameless(image, saved, false);
}

bool untouched_by_signals(const struct process *process)
{
    vec_each(task, &process->tasks)
        if (!status_is_quiet(process->dir, task->host))
            return false;
    return true;
}

bool untouched_process(struct process *process, const struct process_image *saved)
{
    return process_read_layout(process) == 0 && process->rest.capture &&
           state_outside_is_as_saved(process, saved);
}

static bool is_same_file(const struct description *live, int fd)
{
    char path[PATH_MAX];
    bool has_position = !(live->flags & O_PATH) && (S_ISREG(live->mode) || S_ISDIR(live->mode));
    return read_link(AT_FDCWD, FD_PATH(fd), path) == 0 && strcmp(path, live->path) == 0 &&
           (!has_position || lseek(fd, 0, SEEK_CUR) == live->position);
}

static bool is_same_pipe(const struct description *saved, const struct channel *channel, int fd,
                         struct index *pipes)
{
    struct stat status;
    struct pipe_state now = {0};
    if (fstat(fd, &status) < 0)
        return false;
    index_put(pipes, status.st_ino, true);
    bool is_same =
        channel->stream ||
        (pipe_save(fd, &now) == 0 && now.capacity == channel->state.capacity &&
         buffers_equal(&now.content, &channel->state.content) && status.st_mode == saved->mode &&
         status.st_uid == saved->user && status.st_gid == saved->group);
    vec_free(&now.content);
    return is_same;
}

static bool has_input(int fd)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) != 0;
}

/* With TCP_DEFER_ACCEPT a caller does not show until it sends. */
static bool is_same_listener(const struct processes *processes, const struct description *saved,
                             int fd)
{
    struct fd_context context = {.jail = processes->jail, .processes = processes};
    return !has_input(fd) &&
           (saved->kind == &unix_kind ? unix_has_saved_file(&context, saved, fd)
                                      : socket_number(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT) == 0);
}

static bool is_same(const struct processes *processes, const struct fd_table *table,
                    const struct description *saved, struct index *pipes)
{
    bool listens = (saved->kind == &unix_kind || saved->kind == &inet_kind) &&
                   socket_state(saved)->role == SOCKET_LISTENING;
    if (!listens && !saved->kind->can_stay && saved->kind != &timerfd_kind)
        return true;
    auto_fd int fd = description_borrow(saved);
    if (fd < 0 || (fcntl(fd, F_GETFL) ^ saved->flags) & STATUS_FLAGS)
        return false;
    return listens                     ? is_same_listener(processes, saved, fd)
           : saved->kind == &file_kind ? is_same_file(saved, fd)
           : saved->kind == &pipe_kind
               ? is_same_pipe(saved, &table->channels.at[saved->channel], fd, pipes)
               : !has_input(fd);
}

bool untouched_descriptors(const struct processes *processes, const struct process *process,
                           const struct image *image, const struct process_image *saved,
                           struct index *pipes)
{
    vec_each(slot, slots_of(image, saved)) {
        struct description held = image->fds.descriptions.at[slot->description];
        held.holder = process;
        if (held.holder_pid == saved->status.pid && held.fd == slot->fd &&
            !is_same(processes, &image->fds, &held, pipes))
            return false;
    }
    return true;
}
