/* A command in a shell that keeps its state. shell.sh is the other end. */
#include "base/io.h"
#include "client/repl/eval.h"
#include "client/secrets.h"

struct shell_run {
    char *text;
    struct deltabox_io io;
    struct collector output;
};

static char *give_text(void *context, const json_t *grant)
{
    struct shell_run *run = context;
    char *text = run->text;
    (void)grant;
    run->text = NULL;
    return text;
}

static int on_frame(void *context, int stream, const struct frame *frame)
{
    struct shell_run *run = context;
    return frame->tag ? 0 : collector_add(&run->output, &run->io, stream, frame->text, frame->size);
}

static void free_run(void *context)
{
    struct shell_run *run = context;
    collector_free(&run->output);
    free(run->text);
    free(run);
}

static const struct eval_handlers handlers = {give_text, on_frame, free_run};

int deltabox_shell_start(deltabox *sandbox, const char *name, const char *text, double timeout,
                         const struct deltabox_io *io, deltabox_eval **ret)
{
    if (!text || strlen(text) > TEXT_MAX)
        return fail(text ? -E2BIG : -EINVAL, "a shell's command is a text of up to 16 MiB");
    if (io && (io->input_size || io->forward_stdin))
        return fail(-EINVAL, "a shell's command has no input; use a here-document or a file");
    struct shell_run *run = allocate(1, sizeof *run);
    run->text = concealed_text(sandbox, text);
    if (io)
        run->io = *io;
    scoped(eval_close) deltabox_eval *eval = NULL;
    TRY(eval_new(sandbox, dialect_of(DELTABOX_SHELL), name, timeout, &handlers, run, &eval));
    TRY(eval_try_lock(eval));
    *ret = eval;
    eval = NULL;
    return 0;
}

int deltabox_shell_finish(deltabox_eval *eval, struct deltabox_result *result)
{
    struct shell_run *run = eval_context(eval, &handlers);
    struct eval_outcome outcome;
    *result = (struct deltabox_result){0};
    if (!run)
        return fail(-EINVAL, "that is not a shell's command");
    TRY(eval_finish(eval, &outcome));
    if (outcome.has_exited)
        notify("the shell has ended with that command, as after exit, exec or set -e");
    *result =
        (struct deltabox_result){outcome.exit_code, outcome.timed_out, outcome.out_of_memory,
                                 collector_take(&run->output, 1), collector_take(&run->output, 2)};
    return 0;
}

int deltabox_shell_run(deltabox *sandbox, const char *name, const char *text, double timeout,
                       const struct deltabox_io *io, struct deltabox_result *result)
{
    scoped(eval_close) deltabox_eval *eval = NULL;
    TRY(deltabox_shell_start(sandbox, name, text, timeout, io, &eval));
    int outcome;
    while ((outcome = deltabox_shell_finish(eval, result)) == -EINTR)
        ;
    return outcome;
}
