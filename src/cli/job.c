/* job: the stand-in for an agent's command; see agent/stand_in.h. */
#include <signal.h>

#include "agent/control_socket.h"
#include "base/io.h"
#include "cli/console.h"
#include "cli/verbs.h"

static volatile sig_atomic_t leader;

static void pass_on(int number)
{
    kill(-leader, number);
}

/* Two pipes would lose the order of what goes to one file. */
static int connect_to_keeper(void)
{
    struct stat out, err;
    bool is_one = fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
                  out.st_dev == err.st_dev && out.st_ino == err.st_ino;
    return control_socket_connect(is_one ? CONTROL_MERGED_JOB : CONTROL_JOB);
}

/* Any other signal ends the stand-in, and the keeper then ends the command. */
static int run_with_pipes(deltabox *sandbox, const struct deltabox_command *command,
                          const struct deltabox_io *io, struct deltabox_result *result)
{
    static const int signals[] = {SIGINT, SIGQUIT, SIGUSR1, SIGUSR2};
    deltabox_run *run = NULL;
    int outcome;
    TRY(deltabox_run_start(sandbox, command, io, &run));
    leader = deltabox_run_pid(run);
    for (size_t i = 0; leader && i < COUNT(signals); i++)
        if (signal(signals[i], pass_on) == SIG_IGN)
            signal(signals[i], SIG_IGN);
    while ((outcome = deltabox_run_finish(run, result)) == -EINTR)
        ;
    deltabox_run_free(run);
    return outcome;
}

int run_job(const struct invocation *call)
{
    auto_vec string_list settings = {0};
    auto_free char *directory = getcwd(NULL, 0);
    if (!directory)
        return fail_errno("cannot find the current directory");
    for (char **each = environ; *each; each++)
        if (**each != '=' && strchr(*each, '='))
            vec_push(&settings, *each);
    vec_push(&settings, NULL);
    struct deltabox_command command = {.argv = (const char *const *)call->operands.at,
                                       .env = (const char *const *)settings.at,
                                       .cwd = directory};
    if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO))
        console_size(&command);
    struct deltabox_io io = {.forward_stdin = true, .output = console_print};
    scoped(deltabox_result_free) struct deltabox_result result = {0};
    deltabox *sandbox = handle_new("", "this sandbox");
    sandbox->connect = connect_to_keeper;
    deltabox_on_notice(NULL); /* they are for the user, and would be about the agent too */
    int outcome =
        (command.columns ? console_exec : run_with_pipes)(sandbox, &command, &io, &result);
    deltabox_close(sandbox);
    return outcome < 0 ? outcome : result.exit_code;
}
