#include "proc/fd/pty.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>
#include <termios.h>

#include "base/io.h"

#define MASTER "/dev/pts/ptmx"

struct pty_state {
    int index;
    /* Of a master. */
    int locked, packets;
    pid_t session, foreground;
    struct termios settings;
    struct winsize size;
};

static const struct pty_state *pty_state(const struct description *description)
{
    return (const struct pty_state *)description->state.at;
}

static bool master_claims(const struct description *description)
{
    return S_ISCHR(description->mode) && strcmp(description->path, MASTER) == 0;
}

static bool slave_claims(const struct description *description)
{
    const char *path = description->path;
    return S_ISCHR(description->mode) && !path_is_deleted(path) &&
           (path_below(path, "/dev/pts") || strcmp(path, "/dev/tty") == 0);
}

/* What waits in a terminal cannot be looked at without taking it. */
static int check_quiet(int fd)
{
    struct pollfd waiting = {.fd = fd, .events = POLLIN};
    return poll(&waiting, 1, 0) > 0 && waiting.revents & POLLIN
               ? fail(-EAGAIN, "text waits in it to be read")
               : 0;
}

static int master_capture(const struct fd_context *context, struct fd_table *table,
                          struct description *description)
{
    (void)table;
    struct pty_state state = {0};
    auto_fd int fd = description_borrow(description);
    TRY(fd);
    TRY(check_quiet(fd));
    if (ioctl(fd, TIOCGPTN, &state.index) < 0 || ioctl(fd, TIOCGPTLCK, &state.locked) < 0 ||
        ioctl(fd, TIOCGPKT, &state.packets) < 0 || ioctl(fd, TIOCGWINSZ, &state.size) < 0 ||
        tcgetattr(fd, &state.settings) < 0)
        return fail_errno("read its settings");
    pid_t session = tcgetsid(fd), foreground = tcgetpgrp(fd);
    vec_each(process, &context->processes->all) {
        if ((*process)->host == session)
            state.session = (*process)->status.pid;
        if (getpgid((*process)->host) == foreground)
            state.foreground = (*process)->status.process_group;
    }
    buffer_add(&description->state, &state, sizeof state);
    return 0;
}

static int slave_capture(const struct fd_context *context, struct fd_table *table,
                         struct description *description)
{
    (void)context, (void)table;
    unsigned device;
    auto_fd int fd = description_borrow(description);
    TRY(fd);
    if (ioctl(fd, TIOCGDEV, &device) < 0)
        return fail(-EAGAIN, "it has been hung up");
    TRY(check_quiet(fd));
    struct pty_state state = {.index = (int)minor(device)};
    buffer_add(&description->state, &state, sizeof state);
    return 0;
}

bool terminals_in(const struct fd_table *table)
{
    vec_each(description, &table->descriptions)
        if (description->kind == &master_kind)
            return true;
    return false;
}

void terminals_close(struct terminals *terminals)
{
    vec_each(terminal, &terminals->all) {
        close_fd(&terminal->slave);
        close_fd(&terminal->master);
    }
    vec_free(&terminals->all);
}

static int open_slave(int master, int flags)
{
    int fd = ioctl(master, TIOCGPTPEER, flags | O_NOCTTY | O_CLOEXEC);
    return fd < 0 ? fail_errno("open a terminal") : fd;
}

static int set_up(struct terminal *terminal)
{
    const struct pty_state *state = pty_state(terminal->saved);
    int fd = terminal->master;
    if (ioctl(fd, TIOCSPTLCK, &(int){0}) < 0 || tcsetattr(fd, TCSANOW, &state->settings) < 0 ||
        ioctl(fd, TIOCSWINSZ, &state->size) < 0 || ioctl(fd, TIOCPKT, &state->packets) < 0)
        return fail_errno("set up a terminal");
    return state->session ? terminal->slave = open_slave(fd, O_RDWR) : 0;
}

/* Each new terminal gets the lowest free number, so all up to the highest are made. */
int terminals_open(const struct jail *jail, const struct fd_table *table,
                   struct terminals *terminals)
{
    vec_each(description, &table->descriptions) {
        if (description->kind != &master_kind)
            continue;
        size_t wanted = (size_t)pty_state(description)->index;
        while (terminals->all.count <= wanted) {
            int index = -1, master = open_in_root(jail->root, MASTER, O_RDWR | O_NOCTTY);
            TRY(master);
            vec_push(&terminals->all, (struct terminal){master, -1, NULL});
            if (ioctl(master, TIOCGPTN, &index) < 0 || (size_t)index + 1 != terminals->all.count)
                return fail(-EBUSY, "a terminal's number is taken");
        }
        terminals->all.at[wanted].saved = description;
        TRY(set_up(&terminals->all.at[wanted]));
    }
    return 0;
}

void terminals_plan(const struct terminals *terminals, pid_t leader, bool foreground,
                    struct plan *plan)
{
    vec_each(terminal, &terminals->all) {
        const struct pty_state *state = terminal->saved ? pty_state(terminal->saved) : NULL;
        if (!state || state->session != leader || (foreground && !state->foreground))
            continue;
        remote_address path = plan_string(plan, SHORT_TEXT("/dev/pts/%d", state->index));
        remote_address group = plan_data(plan, &state->foreground, sizeof state->foreground);
        plan_add(plan, openat, AT_FDCWD, path, O_RDWR | O_NOCTTY);
        plan_add(plan, ioctl, 0, foreground ? TIOCSPGRP : TIOCSCTTY, foreground ? group : 0);
        plan_add(plan, close, 0);
    }
}

static int pty_create(const struct fd_context *context, const struct fd_table *table,
                      const struct description *description)
{
    (void)table;
    const struct terminals *terminals = context->terminals;
    size_t index = (size_t)pty_state(description)->index;
    if (index >= terminals->all.count)
        return fail(-ENOENT, "its master is missing");
    int master = terminals->all.at[index].master;
    if (description->kind == &slave_kind)
        return open_slave(master, description->flags & O_ACCMODE);
    int fd = fcntl(master, F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? fail_errno("copy it") : fd;
}

static int master_complete(const struct fd_context *context, const struct description *description,
                           int fd)
{
    (void)context;
    return ioctl(fd, TIOCSPTLCK, &pty_state(description)->locked) < 0 ? fail_errno("lock it") : 0;
}

const struct fd_kind master_kind = {"a terminal", master_claims, master_capture, pty_create,
                                    .complete = master_complete};
const struct fd_kind slave_kind = {"a terminal", slave_claims, slave_capture, .create = pty_create};
