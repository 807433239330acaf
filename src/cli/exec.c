#include <signal.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/console.h"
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

int run_exec(const struct invocation *call)
{
    auto_vec string_list settings = {0};
    vec_assign(&settings, option_values(call, "env"));
    vec_push(&settings, NULL);
    struct deltabox_command command = {.argv = (const char *const *)call->operands.at + 1,
                                       .env = (const char *const *)settings.at,
                                       .cwd = option_value(call, "cwd"),
                                       .pin = option_value(call, "pin"),
                                       .user = option_value(call, "user"),
                                       .agent = option_value(call, "agent")};
    if (option_value(call, "tty"))
        console_size(&command);
    if (option_value(call, "timeout"))
        TRY(parse_duration(option_value(call, "timeout"), &command.timeout));
    if (option_value(call, "detach"))
        return detach(call, &command);
    /* Without -t a terminal stays the caller's: a prompt inside reads end of file. */
    struct deltabox_io io = {.forward_stdin = command.columns || !isatty(STDIN_FILENO),
                             .output = call->json ? NULL : console_print};
    scoped(deltabox_result_free) struct deltabox_result result = {0};
    TRY((command.columns ? console_exec : deltabox_exec)(call->sandbox, &command, &io, &result));
    if (call->json)
        print_json(json_pack("{si sb sb so so sb}", "exit_code", result.exit_code, "out_of_memory",
                             result.out_of_memory, "timed_out", result.timed_out, "stdout",
                             bytes_json(result.out.data, result.out.size), "stderr",
                             bytes_json(result.err.data, result.err.size), "truncated",
                             result.out.truncated || result.err.truncated));
    else if (result.timed_out && command.timeout)
        fprintf(stderr, "deltabox: the command timed out after %gs\n", command.timeout);
    return result.exit_code;
}
