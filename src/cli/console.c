#include "cli/console.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/io.h"

static volatile sig_atomic_t resized, ended_by;

/* A signal can come just before the wait that it should interrupt, so an alarm repeats it. */
static void note_signal(int signal)
{
    if (signal == SIGWINCH)
        resized = true;
    else if (signal != SIGALRM)
        ended_by = signal;
    if (resized || ended_by)
        ualarm(10000, 0); // NOLINT(bugprone-signal-handler): one system call
}

void console_size(struct deltabox_command *command)
{
    struct winsize size = {0};
    for (int fd = 0; fd < 3 && !size.ws_col; fd++)
        ioctl(fd, TIOCGWINSZ, &size);
    command->rows = size.ws_row ? size.ws_row : 24;
    command->columns = size.ws_col ? size.ws_col : 80;
}

static int follow(deltabox *sandbox, deltabox_run *run, struct deltabox_result *result)
{
    int outcome;
    do {
        struct deltabox_command now;
        if (resized) {
            resized = false;
            console_size(&now);
            deltabox_process_resize(sandbox, deltabox_run_pid(run), now.rows, now.columns);
        }
    } while (!ended_by && (outcome = deltabox_run_finish(run, result)) == -EINTR);
    if (!ended_by)
        return outcome;
    result->exit_code = 128 + ended_by;
    return 0;
}

int console_exec(deltabox *sandbox, const struct deltabox_command *command,
                 const struct deltabox_io *io, struct deltabox_result *result)
{
    static const int signals[] = {SIGWINCH, SIGTERM, SIGHUP, SIGINT, SIGPIPE, SIGALRM};
    struct sigaction before[COUNT(signals)];
    struct termios modes, raw;
    deltabox_run *run = NULL;
    TRY(deltabox_run_start(sandbox, command, io, &run));
    for (size_t i = 0; i < COUNT(signals); i++)
        sigaction(signals[i], &(struct sigaction){.sa_handler = note_signal}, &before[i]);
    bool is_raw = command->columns && tcgetattr(STDIN_FILENO, &modes) == 0;
    if (is_raw) {
        raw = modes;
        cfmakeraw(&raw);
        tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
    }
    int outcome = follow(sandbox, run, result);
    if (is_raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &modes);
    resized = ended_by = 0;
    ualarm(0, 0);
    for (size_t i = 0; i < COUNT(signals); i++)
        sigaction(signals[i], &before[i], NULL);
    deltabox_run_free(run);
    return outcome;
}

int console_print(void *context, int stream, const void *data, size_t size)
{
    (void)context;
    return write_all(stream, data, size);
}
