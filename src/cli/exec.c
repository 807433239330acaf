/* exec and shell. */
#include <signal.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/console.h"
#include "cli/here.h"
#include "cli/terminal.h"
#include "cli/verbs.h"

static int detach(const struct invocation *call, const struct deltabox_command *command)
{
    int pid = deltabox_detach(call->sandbox, command);
    if (pid == -ELIBACC || pid == -ENOEXEC) {
        fprintf(stderr, "deltabox: %s\n", deltabox_error());
        return pid == -ELIBACC ? 127 : 126;
    }
    TRY(pid);
    printf(call->json ? "{\"pid\":%d}\n" : "%d\n", pid);
    return 0;
}

static void print_result_json(const struct deltabox_result *result,
                              const struct deltabox_cost *cost)
{
    json_t *all = json_pack("{si sb sb so so sb}", "exit_code", result->exit_code, "out_of_memory",
                            result->out_of_memory, "timed_out", result->timed_out, "stdout",
                            bytes_json(result->out.data, result->out.size), "stderr",
                            bytes_json(result->err.data, result->err.size), "truncated",
                            result->out.truncated || result->err.truncated);
    if (cost)
        json_object_update_new(all, json_pack("{sf sf sI}", "duration", cost->duration, "cpu_time",
                                              cost->cpu_time, "peak_memory",
                                              (json_int_t)cost->peak_memory));
    print_json(all);
}

int print_outcome(const struct invocation *call, const struct deltabox_result *result,
                  const struct deltabox_cost *cost, double timeout)
{
    if (call->json)
        print_result_json(result, cost);
    else if (result->timed_out && timeout)
        fprintf(stderr, "deltabox: the command timed out after %gs\n", timeout);
    return result->exit_code;
}

static int attach(const struct invocation *call, const struct deltabox_command *command)
{
    /* Without -t a terminal stays the caller's: a prompt inside reads end of file. */
    struct deltabox_io io = {.forward_stdin = command->columns || !isatty(STDIN_FILENO),
                             .output = call->json ? NULL : console_print};
    scoped(deltabox_result_free) struct deltabox_result result = {0};
    struct deltabox_cost cost = {0};
    TRY(command->columns ? console_exec(call->sandbox, command, &io, &result)
                         : deltabox_exec_with(call->sandbox, command, &io, &result, &cost));
    return print_outcome(call, &result, command->columns ? NULL : &cost, command->timeout);
}

/* Where --cwd says. With `is_here` that starts from the current directory, which is the default
 * too. The caller frees it. */
static char *directory_to_start_in(const struct invocation *call, bool is_here)
{
    const char *given = option_value(call, "cwd");
    auto_free char *here = is_here && !(given && *given == '/') ? getcwd(NULL, 0) : NULL;
    if (!given)
        return here ? copy_string(here) : NULL;
    return here ? format_string("%s/%s", here, given) : copy_string(given);
}

/* A shell or an interpreter that is given no program. With no input it would do nothing at all, so
 * no script can rely on that. */
static bool only_prompts(const char *const *argv)
{
    static const char *const programs[] = {"sh",   "ash",    "dash",    "bash", "zsh",
                                           "ksh",  "mksh",   "fish",    "csh",  "tcsh",
                                           "node", "python", "python3", "irb",  NULL};
    static const char *const flags[] = {"-i",      "-l",     "-il",         "-li",
                                        "--login", "--norc", "--noprofile", NULL};
    for (const char *const *word = argv + 1; *word; word++)
        if (!is_among(*word, flags))
            return false;
    return is_among(basename(*argv), programs);
}

static bool gets_terminal(const struct invocation *call, const char *const *argv)
{
    if (option_value(call, "tty"))
        return true;
    if (option_value(call, "detach") || call->json || !isatty(STDIN_FILENO) || !only_prompts(argv))
        return false;
    if (can_converse(STDOUT_FILENO))
        return true;
    fprintf(stderr, "deltabox: %s gets no input; -t passes on that of your terminal\n",
            basename(*argv));
    return false;
}

int run_exec(const struct invocation *call)
{
    auto_vec string_list settings = {0};
    vec_assign(&settings, option_values(call, "env"));
    vec_push(&settings, NULL);
    auto_free char *directory = directory_to_start_in(call, call->implied_name);
    struct deltabox_command command = {.argv = (const char *const *)call->operands.at + 1,
                                       .env = (const char *const *)settings.at,
                                       .cwd = directory,
                                       .pin = option_value(call, "pin"),
                                       .user = option_value(call, "user"),
                                       .agent = option_value(call, "agent")};
    if (gets_terminal(call, command.argv))
        console_size(&command);
    if (option_value(call, "timeout"))
        TRY(parse_duration(option_value(call, "timeout"), &command.timeout));
    return option_value(call, "detach") ? detach(call, &command) : attach(call, &command);
}

static bool belongs_here(const char *name)
{
    auto_strings string_list names = {0};
    return sandboxes_here(&names) == 0 && string_list_has(&names, name);
}

int run_shell(const struct invocation *call)
{
    /* An image may lack the user's shell, and so may a home that shows only in part. */
    static const char first_found[] =
        "for each in \"$1\" \"${1##*/}\" bash; do "
        "[ -x \"$(command -v \"$each\")\" ] && exec \"$each\"; done; exec /bin/sh";
    const char *name = deltabox_name(call->sandbox), *own = getenv("SHELL");
    auto_free char *directory = directory_to_start_in(call, belongs_here(name));
    struct deltabox_command command = {
        .argv = (const char *[]){"/bin/sh", "-c", first_found, "sh", own ? own : "", NULL},
        .cwd = directory,
        .pin = true,
        .user = option_value(call, "user")};
    if (isatty(STDIN_FILENO)) {
        if (call->json)
            return fail(-EINVAL, "--json would hide the shell's prompt; pipe its commands in");
        console_size(&command);
        /* Its prompt looks like the host's. */
        fprintf(stderr, "deltabox: this shell is inside \"%s\"; `exit` leaves it\n", name);
    }
    return attach(call, &command);
}
