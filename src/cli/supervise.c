#include "cli/supervise.h"

#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "agent/control_socket.h"
#include "agent/exec_guard.h"
#include "agent/hook.h"
#include "base/fields.h"
#include "base/io.h"
#include "cli/console.h"
#include "cli/policy.h"

enum { GRACE_MS = 3000 };

static volatile sig_atomic_t child;

static int plan(struct supervision *run, const struct invocation *call, json_t *policy)
{
    if (option_value(call, "timeout"))
        TRY(parse_duration(option_value(call, "timeout"), &run->timeout));
    TRY(launch_plan(&run->launch, policy));
    if (run->launch.check && !run->launch.kind->has_hooks)
        return fail(-EINVAL, "--check needs the hooks of codex or claude");
    return 0;
}

int supervision_begin(struct supervision *run, const struct invocation *call)
{
    json_auto_t *policy = NULL;
    run->launch.given = &call->operands;
    run->launch.host_programs = option_values(call, "host-program");
    TRY(policy_from_options(call, &policy));
    json_object_del(policy, "timeout");
    TRY(plan(run, call, policy));
    if (option_value(call, "image") && !option_value(call, "workspace"))
        notify("with an image no directory is copied in, unless you name it, as by --workspace .");
    TRY(make_sandbox(call, option_value(call, "name"), policy, -1, &run->sandbox));
    TRY(recall_save(&run->launch, &call->operands, run->sandbox));
    struct deltabox_checkpoint_options start = {.message = "start", .tag = "start"};
    return deltabox_checkpoint(run->sandbox, &start, (char[DELTABOX_ID_SIZE]){0});
}

/* Its policy was made for the first agent: with that one's key, hosts and programs. */
static int take_up_agent(struct supervision *run, bool is_bare)
{
    const struct recalled *recalled = &run->recalled;
    const struct agent_kind *kind = launch_kind_of(run->launch.given->at[0]);
    if (!kind->has_hooks)
        return 0;
    if (!recalled->command.count || launch_kind_of(recalled->command.at[0]) != kind)
        return fail(-EINVAL, "\"%s\" was not made for %s; `deltabox run -- %s` makes one that is",
                    run->sandbox->name, kind->name, kind->name);
    if (is_bare && !run->launch.check)
        run->launch.check = recalled->check;
    if (is_bare && !run->launch.host_programs->count)
        run->launch.host_programs = &recalled->host_programs;
    return 0;
}

int supervision_resume(struct supervision *run, const struct invocation *call, const char *name,
                       const string_list *command)
{
    json_auto_t *unused = json_object();
    TRY(deltabox_connect(name, &run->sandbox));
    TRY(recall_load(run->sandbox, &run->recalled));
    if (!command->count && !run->recalled.command.count)
        return fail(-EINVAL, "no agent has run in \"%s\"; name a command after --", name);
    if (!command->count)
        recall_continuation(&run->recalled, run->sandbox, &run->continuation);
    run->launch.given = command->count ? command : &run->continuation;
    run->launch.host_programs = option_values(call, "host-program");
    run->launch.is_resumed = true;
    TRY(take_up_agent(run, !command->count));
    return plan(run, call, unused);
}

static int pass_on(void *run, int stream, const void *data, size_t size)
{
    return write_all(stream == STDOUT_FILENO ? ((struct supervision *)run)->output : stream, data,
                     size);
}

static int run_inside(struct supervision *run)
{
    struct deltabox_command command = {(const char *const *)run->launch.argv.at,
                                       (const char *const *)run->launch.env.at,
                                       .timeout = run->timeout, .agent = true};
    if (isatty(STDIN_FILENO) && isatty(run->output))
        console_size(&command);
    struct deltabox_io io = {.forward_stdin = command.columns || !isatty(STDIN_FILENO),
                             .output = pass_on,
                             .context = run};
    scoped(deltabox_result_free) struct deltabox_result result = {0};

    TRY(console_exec(run->sandbox, &command, &io, &result));
    run->timed_out = result.timed_out;
    return result.exit_code;
}

/* The terminal sends its own signals to both of us. */
static void forward(int signal, siginfo_t *from, void *context)
{
    (void)context;
    if (child > 0 && from->si_code != SI_KERNEL)
        kill(child, signal);
}

static _Noreturn void become_agent(const struct supervision *run, struct exec_guard *guard)
{
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    /* It runs its commands in the directory that it was started in. */
    if (run->recalled.directory && chdir(run->recalled.directory) < 0)
        notify("cannot go back to %s: %s", run->recalled.directory, strerror(errno));
    for (char **setting = run->launch.env.at; *setting; setting++)
        putenv(*setting);
    if (exec_guard_enter(guard) < 0) {
        notify("%s", error_text());
        _exit(EXIT_OURS);
    }
    dup2(run->output, STDOUT_FILENO);
    execv(run->launch.argv.at[0], run->launch.argv.at);
    perror(run->launch.argv.at[0]);
    _exit(126);
}

/* With 0 seconds it waits for as long as it takes. */
static bool ends_within(int pidfd, struct exec_guard *guard, double seconds)
{
    int64_t end = seconds > 0 ? monotonic_ns() + (int64_t)(seconds * 1e9) : INT64_MAX;
    struct pollfd events[] = {{.fd = pidfd, .events = POLLIN},
                              {.fd = guard->listener, .events = POLLIN}};
    for (int64_t left; (left = end - monotonic_ns()) > 0;) {
        if (poll(events, COUNT(events), left > 1000000000 ? 1000 : (int)(left / 1000000) + 1) <= 0)
            continue;
        if (events[0].revents)
            return true;
        if (events[1].revents & POLLIN)
            exec_guard_serve(guard);
        else
            events[1].fd = -1;
    }
    return false;
}

static int run_outside(struct supervision *run)
{
    static const int signals[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP};
    struct sigaction before[COUNT(signals)];
    int status = 0;
    scoped(exec_guard_end) struct exec_guard guard;
    TRY(exec_guard_begin(&guard, &run->launch));
    if ((child = fork()) == 0)
        become_agent(run, &guard);
    if (child < 0)
        return fail_errno("fork");
    exec_guard_listen(&guard);
    for (size_t i = 0; i < COUNT(signals); i++)
        sigaction(signals[i], &(struct sigaction){.sa_sigaction = forward, .sa_flags = SA_SIGINFO},
                  &before[i]);
    auto_fd int pidfd = pidfd_open(child, 0);
    run->timed_out = !ends_within(pidfd, &guard, run->timeout);
    if (run->timed_out && kill(child, SIGTERM) == 0 &&
        !ends_within(pidfd, &guard, GRACE_MS / 1000.0))
        kill(child, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    child = 0;
    for (size_t i = 0; i < COUNT(signals); i++)
        sigaction(signals[i], &before[i], NULL);
    return run->timed_out      ? EXIT_TIMEOUT
           : WIFEXITED(status) ? WEXITSTATUS(status)
                               : 128 + WTERMSIG(status);
}

int supervise(struct supervision *run)
{
    TRY(launch_prepare(&run->launch, run->sandbox));
    handle_call(run->sandbox, json_pack("{ss sb}", "verb", "news", "keep", true), NULL);
    fflush(stdout);
    scoped(control_socket_close) pid_t control =
        run->launch.has_control ? control_socket_open(run->sandbox, run->launch.check) : 0;
    TRY(control);
    return run->launch.kind->stays_outside ? run_outside(run) : run_inside(run);
}

void supervision_free(struct supervision *run)
{
    launch_free(&run->launch);
    recalled_free(&run->recalled);
    string_list_free(&run->continuation);
    deltabox_close(run->sandbox);
}
