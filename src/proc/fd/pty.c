#include "proc/fd/pty.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>
#include <termios.h>

#include "base/io.h"
#include "proc/fd/pty_text.h"

#define MASTER "/dev/pts/ptmx"
enum { HUNG_UP = -1 }; /* in place of a number */

/* A description's state is the terminal's number. */
static int index_of(const struct description *description)
{
    return *(const int32_t *)description->state.at;
}

static bool master_matches(const struct description *description)
{
    return S_ISCHR(description->mode) && !(description->flags & O_PATH) &&
           strcmp(description->path, MASTER) == 0;
}

static bool slave_matches(const struct description *description)
{
    const char *path = description->path;
    return S_ISCHR(description->mode) && !(description->flags & O_PATH) &&
           strcmp(path, MASTER) != 0 &&
           (path_below(path, "/dev/pts") || strcmp(path, "/dev/tty") == 0);
}

int terminal_open_slave(int master, int flags)
{
    int fd = ioctl(master, TIOCGPTPEER, flags | O_NOCTTY | O_CLOEXEC);
    return fd < 0 ? fail_errno("open a terminal") : fd;
}

/* Opening and closing a slave that nobody has opened yet would hang its master up. */
bool terminal_was_opened(const struct fd_table *table, const struct terminal_settings *settings)
{
    vec_each(description, &table->descriptions)
        if (strcmp(description->path, SHORT_TEXT("/dev/pts/%d", settings->index)) == 0)
            return !settings->locked;
    return !settings->locked && (settings->hung_up || settings->session || settings->stream);
}

int terminal_read_settings(const struct processes *processes, int master,
                           struct terminal_settings *settings)
{
    struct pollfd state = {.fd = master};
    if (ioctl(master, TIOCGPTN, &settings->index) < 0 ||
        ioctl(master, TIOCGPTLCK, &settings->locked) < 0 ||
        ioctl(master, TIOCGPKT, &settings->packets) < 0 ||
        ioctl(master, TIOCGWINSZ, &settings->size) < 0 || tcgetattr(master, &settings->modes) < 0)
        return fail_errno("read its settings");
    settings->hung_up = poll(&state, 1, 0) > 0;
    pid_t session = tcgetsid(master), foreground = tcgetpgrp(master);
    vec_each(process, &processes->all) {
        if ((*process)->host == session)
            settings->session = (*process)->status.pid;
        if (getpgid((*process)->host) == foreground)
            settings->foreground = (*process)->status.process_group;
    }
    return 0;
}

/* Returns its number. */
static int capture_terminal(const struct fd_context *context, struct fd_table *table, int master,
                            uint64_t stream)
{
    struct terminal_settings settings = {.stream = stream};
    TRY(terminal_read_settings(context->processes, master, &settings));
    vec_push(&table->terminals, (struct saved_terminal){.settings = settings});
    auto_fd int slave = terminal_was_opened(table, &settings)
                            ? terminal_open_slave(master, O_RDWR | O_NONBLOCK)
                            : -1;
    if (slave >= 0)
        TRY(terminal_take_text(master, slave, vec_last(&table->terminals)));
    return settings.index;
}

static int master_capture(const struct fd_context *context, struct fd_table *table,
                          struct description *description)
{
    auto_fd int fd = description_borrow(description);
    TRY(fd);
    int32_t index = capture_terminal(context, table, fd, 0);
    buffer_add(&description->state, &index, sizeof index);
    return index;
}

/* A master gives the device of its slave. */
static int32_t number_behind(int fd)
{
    unsigned device;
    return ioctl(fd, TIOCGDEV, &device) < 0 ? HUNG_UP : (int32_t)minor(device);
}

static int slave_capture(const struct fd_context *context, struct fd_table *table,
                         struct description *description)
{
    (void)context, (void)table;
    auto_fd int fd = description_borrow(description);
    TRY(fd);
    int32_t index = number_behind(fd);
    buffer_add(&description->state, &index, sizeof index);
    return 0;
}

/* Only terminals that are kept have live descriptions. */
static bool pty_equal(const struct fd_context *context, const struct fd_table *table,
                      const struct description *saved, struct description *live)
{
    (void)context, (void)table;
    auto_fd int fd = description_borrow(live);
    return fd >= 0 && number_behind(fd) == index_of(saved);
}

int terminals_capture_streams(const struct fd_context *context, struct fd_table *table)
{
    vec_each(stream, context->streams)
        if (stream->terminal && *stream->terminal >= 0)
            TRY(capture_terminal(context, table, *stream->terminal, stream->id));
    vec_each(description, &table->descriptions) {
        bool found = description->kind != &slave_kind || index_of(description) == HUNG_UP;
        vec_each(terminal, &table->terminals)
            found = found || terminal->settings.index == index_of(description);
        if (!found)
            return fail_in_process(
                description->holder,
                fail(-ENOTSUP, "its descriptor %d is the terminal of a process that is not saved",
                     description->fd));
    }
    return 0;
}

void terminals_close(struct terminals *terminals)
{
    vec_each(terminal, &terminals->all) {
        close_fd(&terminal->slave);
        close_fd(&terminal->master);
    }
    vec_free(&terminals->all);
}

void terminals_put(struct terminals *terminals, int index, int master)
{
    while (terminals->all.count <= (size_t)index)
        vec_push(&terminals->all, (struct terminal){-1, -1, NULL});
    close_fd(&terminals->all.at[index].master);
    terminals->all.at[index].master = master;
}

int terminal_new(const struct jail *jail, int *index)
{
    auto_fd int master = open_in_root(jail->root, MASTER, O_RDWR | O_NOCTTY | O_NONBLOCK);
    TRY(master);
    if (ioctl(master, TIOCGPTN, index) < 0 || ioctl(master, TIOCSPTLCK, &(int){0}) < 0)
        return fail_errno("make a terminal");
    return take_fd(&master);
}

static int set_up(struct terminal *terminal, const struct fd_table *table,
                  const stream_list *streams, bool is_kept)
{
    const struct terminal_settings *settings = &terminal->saved->settings;
    if (ioctl(terminal->master, TIOCSWINSZ, &settings->size) < 0)
        return fail_errno("set up a terminal");
    vec_each(stream, streams)
        if (stream->id == settings->stream && stream->terminal)
            *stream->terminal = fcntl(terminal->master, F_DUPFD_CLOEXEC, 0);
    if (terminal_was_opened(table, settings))
        TRY(terminal->slave = terminal_open_slave(terminal->master, O_RDWR | O_NONBLOCK));
    if (is_kept)
        TRY(terminal_clear(terminal->master, terminal->slave));
    return terminal_put_text(terminal->master, terminal->slave, terminal->saved);
}

/* Each new terminal gets the lowest free number, so all up to the highest are made. */
int terminals_open(const struct jail *jail, const struct fd_table *table,
                   const stream_list *streams, struct terminals *terminals)
{
    vec_each(saved, &table->terminals) {
        size_t wanted = (size_t)saved->settings.index;
        while (terminals->all.count <= wanted) {
            int index = 0, master = terminal_new(jail, &index);
            TRY(master);
            terminals_put(terminals, index, master);
        }
        if (terminals->all.at[wanted].master < 0)
            return fail(-EBUSY, "a pinned process has /dev/pts/%zu", wanted);
        terminals->all.at[wanted].saved = saved;
        TRY(set_up(&terminals->all.at[wanted], table, streams, terminals->are_kept));
    }
    return 0;
}

void terminals_plan(const struct terminals *terminals, pid_t leader, bool foreground,
                    struct plan *plan)
{
    vec_each(terminal, &terminals->all) {
        const struct terminal_settings *state = terminal->saved ? &terminal->saved->settings : NULL;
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
    int index = index_of(description), access = description->flags & O_ACCMODE;
    if (index == HUNG_UP) {
        auto_fd int passing = terminal_new(context->jail, &index);
        return passing < 0 ? passing : terminal_open_slave(passing, access);
    }
    if ((size_t)index >= terminals->all.count || !terminals->all.at[index].saved)
        return fail(-ENOENT, "its master is missing");
    int master = terminals->all.at[index].master;
    if (description->kind == &slave_kind)
        return terminal_open_slave(master, access);
    int fd = fcntl(master, F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? fail_errno("copy it") : fd;
}

static int master_complete(const struct fd_context *context, const struct fd_table *table,
                           const struct description *description, int fd)
{
    (void)table;
    const struct saved_terminal *saved = context->terminals->all.at[index_of(description)].saved;
    return ioctl(fd, TIOCSPTLCK, &saved->settings.locked) < 0 ? fail_errno("lock it") : 0;
}

const struct fd_kind master_kind = {"a terminal",
                                    master_matches,
                                    master_capture,
                                    pty_create,
                                    .complete = master_complete,
                                    .equal = pty_equal,
                                    .is_sound = description_has_one_number};
const struct fd_kind slave_kind = {"a terminal",       slave_matches,
                                   slave_capture,      .create = pty_create,
                                   .equal = pty_equal, .is_sound = description_has_one_number};
