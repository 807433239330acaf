#include "engine/jobs/relay.h"

#include "base/io.h"
#include "proc/fd/pty.h"

/* A pipe that is ready takes a block whole. A terminal holds less than the flush passes on. */
enum { BLOCK = PIPE_BUF, PUMP_BLOCKS = 16, FLUSH_BLOCKS = 64 };

int relay_start(struct relay *relay, const int *pipes)
{
    relay->blocked[0] = relay->blocked[1] = false;
    relay_resize(relay, relay->size);
    TRY(relay->slave = terminal_open_slave(relay->master, O_RDWR));
    TRY(relay->input = reopen(pipes[0], O_RDONLY | O_NONBLOCK));
    TRY(relay->output = reopen(pipes[1], O_WRONLY | O_NONBLOCK));
    return 0;
}

void relay_stop(struct relay *relay)
{
    close_fd(&relay->slave);
    close_fd(&relay->master);
    close_fd(&relay->input);
    close_fd(&relay->output);
}

void relay_resize(struct relay *relay, struct winsize size)
{
    relay->size = size;
    if (size.ws_col)
        ioctl(relay->master, TIOCSWINSZ, &size);
}

void relay_list_events(const struct relay *relay, struct pollfd events[2])
{
    events[0] = relay->blocked[0] ? (struct pollfd){relay->master, POLLOUT, 0}
                                  : (struct pollfd){relay->input, POLLIN, 0};
    events[1] = relay->blocked[1] ? (struct pollfd){relay->output, POLLOUT, 0}
                                  : (struct pollfd){relay->master, POLLIN, 0};
}

static short ready(int fd, short events)
{
    struct pollfd event = {fd, events, 0};
    return poll(&event, 1, 0) > 0 ? event.revents : 0;
}

/* Text leaves the pipe only once the terminal has taken it, so none is ever held here. */
static void pump_input(struct relay *relay)
{
    auto_vec buffer text = {0};
    struct termios modes;
    short state = ready(relay->input, POLLIN);
    if (state & POLLIN && pipe_peek(relay->input, BLOCK, &text) == 0) {
        ssize_t put = write(relay->master, text.at, text.count);
        relay->blocked[0] = put <= 0 || read(relay->input, text.at, (size_t)put) < 0;
    } else if (state && relay->keeps_input) {
        close_fd(&relay->input);
    } else if (state && tcgetattr(relay->master, &modes) == 0) {
        relay->blocked[0] = write(relay->master, &modes.c_cc[VEOF], 1) != 1;
        if (!relay->blocked[0])
            close_fd(&relay->input);
    }
}

static void pump_output(struct relay *relay, int blocks)
{
    char block[BLOCK];
    while (blocks-- && !(relay->blocked[1] = !ready(relay->output, POLLOUT))) {
        ssize_t got = read(relay->master, block, sizeof block);
        if (got < 0 && errno == EIO) /* the last holder has gone */
            relay_stop(relay);
        if (got <= 0 || write(relay->output, block, (size_t)got) < 0)
            return;
    }
}

void relay_pump(struct relay *relay)
{
    pump_input(relay);
    pump_output(relay, PUMP_BLOCKS);
}

void relay_flush(struct relay *relay)
{
    close_fd(&relay->slave);
    if (relay->master < 0)
        return;
    fcntl(relay->output, F_SETPIPE_SZ, 2 * FLUSH_BLOCKS * BLOCK);
    pump_output(relay, FLUSH_BLOCKS);
}
