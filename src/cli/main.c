#include <signal.h>
#include <termios.h>

#include "base/io.h"
#include "cli/terminal.h"
#include "cli/verbs.h"
#include "client/launch.h"
#include "daemon/build/builder.h"
#include "daemon/daemon.h"

static int complain(int exit_code)
{
    fprintf(stderr, "deltabox: %s\n", deltabox_error());
    return exit_code;
}

static void print_notice(const char *text)
{
    struct termios modes;
    bool is_raw = tcgetattr(STDERR_FILENO, &modes) == 0 && !(modes.c_oflag & OPOST);
    fprintf(stderr, "deltabox: %s%s\n", text, is_raw ? "\r" : "");
}

static int run(const struct verb *verbs, const struct verb *verb, int argc, char **argv)
{
    scoped(invocation_free) struct invocation call = {.verb = verb, .all = verbs};
    deltabox_on_notice(print_notice);
    if (invocation_parse(&call, argc, argv) < 0)
        return complain(verb->takes_command ? EXIT_OURS : EXIT_USAGE);
    if (call.help)
        return print_verb_help(verb), 0;
    progress_begin();
    int result = verb->opens_sandbox ? deltabox_connect(call.operands.at[0], &call.sandbox) : 0;
    if (result == 0)
        result = verb->run(&call);
    if (result >= 0 && fflush(stdout) != 0)
        result = fail_errno("cannot print the result");
    return result < 0 ? complain(verb->takes_command ? EXIT_OURS : EXIT_FAILURE) : result;
}

int main(int argc, char **argv)
{
    /* A closed standard descriptor would be given to a socket or a pipe. */
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return EXIT_OURS;
    /* A parent may leave signals blocked, as perf does with SIGWINCH. */
    sigprocmask(SIG_SETMASK, &(sigset_t){0}, NULL);
    daemon_program = "/proc/self/exe";
    const struct verb *verbs = verbs_complete(listed_verbs);
    if (argc < 2)
        return print_overview(stderr, verbs), EXIT_USAGE;
    if (argc == 3 && strcmp(argv[1], DAEMON_VERB) == 0)
        return daemon_launch(argv[2], STDIN_FILENO, argv) < 0 ? complain(EXIT_FAILURE) : 0;
    if (argc == 4 && strcmp(argv[1], BUILD_VERB) == 0)
        return builder_launch(argv[2], argv[3], STDIN_FILENO, argv) < 0 ? complain(EXIT_FAILURE)
                                                                        : 0;
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help"))
        return print_overview(stdout, verbs), 0;
    if (strcmp(argv[1], "--version") == 0)
        return puts("deltabox " DELTABOX_VERSION), 0;
    for (const struct verb *verb = verbs; verb->name; verb++)
        if (strcmp(argv[1], verb->name) == 0)
            return run(verbs, verb, argc - 1, argv + 1);
    error_set(0, "there is no verb \"%.80s\"; `deltabox --help` lists them", argv[1]);
    return complain(EXIT_USAGE);
}
