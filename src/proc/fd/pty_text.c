#include "proc/fd/pty_text.h"

#include <poll.h>

#include "base/io.h"

/* A poll also waits for the kernel's worker, which carries text from one end to the other. */
static size_t waiting(int fd)
{
    poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0);
    return pipe_pending(fd);
}

static void take(int fd, buffer *text)
{
    char block[4096];
    for (ssize_t got; waiting(fd) && (got = read(fd, block, sizeof block)) > 0;)
        buffer_add(text, block, (size_t)got);
}

int terminal_take_text(int master, int slave, struct saved_terminal *terminal)
{
    /* Only outside of canonical mode does half a line show. */
    struct termios raw = terminal->settings.modes;
    raw.c_lflag &= ~(tcflag_t)ICANON;
    waiting(slave);
    if (ioctl(master, TIOCPKT, &(int){0}) < 0 || tcsetattr(master, TCSANOW, &raw) < 0)
        return fail_errno("look into it");
    take(slave, &terminal->typed);
    take(master, &terminal->printed);
    return terminal_put_text(master, slave, terminal);
}

/* The master's description is its holder's, and may be a blocking one. */
static int type_in(int master, int slave, const struct saved_terminal *terminal)
{
    const struct termios *modes = &terminal->settings.modes;
    auto_free char *text = copy_bytes(terminal->typed.at, terminal->typed.count);
    for (size_t i = 0; modes->c_lflag & ICANON && i < terminal->typed.count; i++)
        if (!text[i]) /* how the kernel keeps an end of file */
            text[i] = (char)modes->c_cc[VEOF];
    int flags = fcntl(master, F_GETFL);
    fcntl(master, F_SETFL, flags | O_NONBLOCK);
    int result = write_all(master, text, terminal->typed.count);
    fcntl(master, F_SETFL, flags);
    waiting(slave);
    return result;
}

int terminal_put_text(int master, int slave, const struct saved_terminal *terminal)
{
    struct termios verbatim = terminal->settings.modes;
    verbatim.c_lflag &= ~(tcflag_t)(ECHO | ECHONL | ISIG | IEXTEN);
    verbatim.c_iflag = verbatim.c_oflag = 0;
    verbatim.c_cc[VERASE] = verbatim.c_cc[VKILL] = _POSIX_VDISABLE;
    int result = 0;
    if ((terminal->typed.count || terminal->printed.count) &&
        tcsetattr(master, TCSANOW, &verbatim) == 0) {
        result = write_all(slave, terminal->printed.at, terminal->printed.count);
        if (result == 0)
            result = type_in(master, slave, terminal);
    }
    if (tcsetattr(master, TCSANOW, &terminal->settings.modes) < 0 ||
        ioctl(master, TIOCPKT, &terminal->settings.packets) < 0)
        return fail_errno("set its modes");
    return result < 0 ? fail_context(result, "put back its text") : 0;
}

/* Only output that was turned off is turned on, also after a ^S. Echoes that found no room come out
 * at the next write. */
int terminal_clear(int master, int slave)
{
    if (ioctl(master, TIOCPKT, &(int){0}) < 0 || tcflow(slave, TCOOFF) < 0 ||
        tcflow(slave, TCOON) < 0 || tcflush(slave, TCIFLUSH) < 0 || tcflush(master, TCIFLUSH) < 0 ||
        (write(slave, "", 0) < 0 && errno != EAGAIN) || tcflush(master, TCIFLUSH) < 0)
        return fail_errno("empty a terminal");
    return 0;
}
