#include "proc/fd/pty_keep.h"

#include <sys/sysmacros.h>

#include "base/io.h"

enum { SLAVE_MAJOR = 136 };

static bool is_of_terminals(const struct image *image, pid_t pid)
{
    const struct process_image *saved = image_find(image, pid);
    return saved && saved->has_terminal;
}

static int find_master(const struct fd_table *fds, const stream_list *streams,
                       const struct image *image, const struct terminal_settings *saved)
{
    vec_each(stream, streams)
        if (stream->id == saved->stream && stream->terminal)
            return fcntl(*stream->terminal, F_DUPFD_CLOEXEC, 0);
    vec_each(description, &fds->descriptions) {
        if (saved->stream || description->kind != &master_kind ||
            !is_of_terminals(image, description->holder_pid))
            continue;
        auto_fd int fd = description_borrow(description);
        int index;
        if (ioctl(fd, TIOCGPTN, &index) == 0 && index == saved->index)
            return take_fd(&fd);
    }
    return -1;
}

static bool is_as_saved(const struct processes *processes, const struct image *image, int master,
                        const struct terminal_settings *saved)
{
    struct terminal_settings now = {0};
    int is_exclusive = true;
    auto_fd int slave = -1;
    return terminal_was_opened(&image->fds, saved) && !saved->hung_up &&
           terminal_read_settings(processes, master, &now) == 0 && now.index == saved->index &&
           !now.locked && !now.hung_up && now.session == saved->session &&
           now.foreground == saved->foreground &&
           (slave = terminal_open_slave(master, O_RDWR | O_NONBLOCK)) >= 0 &&
           ioctl(slave, TIOCGEXCL, &is_exclusive) == 0 && !is_exclusive;
}

/* A process can give its terminal up, and a session's leader can take another. */
static bool has_its_terminal(const struct process *process, const struct fd_table *saved)
{
    dev_t wanted = 0;
    vec_each(terminal, &saved->terminals)
        if (terminal->settings.session == process->status.session)
            wanted = makedev(SLAVE_MAJOR, (unsigned)terminal->settings.index);
    return process_is_zombie(process) || status_terminal(process->dir) == (int)wanted;
}

int terminals_find_live(const struct processes *processes, const struct fd_table *fds,
                        const stream_list *streams, const struct image *image,
                        struct terminals *terminals)
{
    bool has_holder = false;
    vec_each(process, &processes->all) {
        if (!is_of_terminals(image, (*process)->status.pid))
            continue;
        if (!has_its_terminal(*process, &image->fds))
            return fail_in_process(*process, fail(-ESTALE, "it has another terminal"));
        has_holder = true;
    }
    for (size_t i = 0; has_holder && i < image->fds.terminals.count; i++) {
        const struct terminal_settings *saved = &image->fds.terminals.at[i].settings;
        int master = find_master(fds, streams, image, saved);
        terminals_put(terminals, saved->index, master);
        if (master < 0 || !is_as_saved(processes, image, master, saved))
            return fail(-ESTALE, "/dev/pts/%d has changed", saved->index);
    }
    return terminals->are_kept = has_holder;
}
