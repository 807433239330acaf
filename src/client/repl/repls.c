/* Starting, listing and ending shells and kernels; see base/repl.h. */
#include "base/fields.h"
#include "base/io.h"
#include "base/repl.h"
#include "base/text.h"
#include "client/repl/eval.h"
#include "client/secrets.h"

enum { START_SECONDS = 120, INTERRUPT_SECONDS = 5, MISSING = 127 };

static int call(deltabox *sandbox, const struct dialect *dialect, const char *name,
                const char *step, struct message *reply)
{
    auto_message struct message request = {0};
    if (!dialect)
        return -EINVAL;
    TRY(repl_request(dialect, name, step, NULL, &request));
    return handle_exchange(sandbox, &request, reply);
}

/* As they are kept for a restart. That is inside the sandbox, where no secret may go. */
static json_t *describe(const deltabox *sandbox, const struct deltabox_repl_options *options)
{
    json_t *described = json_pack("{sb so}", "keep_seeds", options->keep_seeds, "env",
                                  concealed_settings(sandbox, options->env));
    described = with_text(with_text(described, "cwd", options->cwd), "user", options->user);
    return with_text(described, "program", options->program);
}

/* Returns the connection, which has the lock. */
static int launch(deltabox *sandbox, const struct dialect *dialect, const json_t *options)
{
    auto_strings string_list settings = {0};
    field_list(options, "env", &settings);
    vec_push(&settings, format_string("DELTABOX_PROGRAM=%s", dialect->source));
    vec_push(&settings, NULL);
    struct deltabox_command command = {
        .argv = (const char *[]){"/bin/sh", "-c", dialect->launcher, "sh",
                                 field_text(options, "program"), NULL},
        .env = (const char *const *)settings.at,
        .cwd = field_text(options, "cwd"),
        .user = field_text(options, "user")};
    struct started started = {0};
    auto_fd int socket = command_start(sandbox, &command, "repl", &started);
    message_free(&started.reply);
    TRY(socket);
    if (!started.exec_error)
        return take_fd(&socket);
    error_set(started.exec_error, "cannot run /bin/sh");
    return -ELIBACC;
}

static int await_ready(deltabox_eval *eval, struct eval_outcome *outcome)
{
    int result;
    while ((result = eval_finish(eval, outcome)) == -EINTR)
        ;
    return result;
}

static int explain_exit(const deltabox_eval *eval, const struct eval_outcome *outcome)
{
    const char *said = eval_complaint(eval);
    int size = (int)strlen(said);
    while (size && said[size - 1] == '\n')
        size--;
    const char *line = memrchr(said, '\n', (size_t)size);
    line = line ? line + 1 : said;
    if (outcome->exit_code == MISSING)
        return fail(-ELIBACC, "%.*s", (int)(said + size - line), line);
    return fail(-ENOEXEC, "it exited with %d%s%.*s", outcome->exit_code, size ? ": " : "",
                (int)(said + size - line), line);
}

/* One that fails to start leaves no name, so that the next try starts anew. */
static int start(deltabox *sandbox, const struct dialect *dialect, const char *name,
                 json_t *options)
{
    scoped(eval_close) deltabox_eval *eval = NULL;
    struct eval_outcome outcome;
    TRY(eval_new(sandbox, dialect, name, START_SECONDS, NULL, NULL, &eval));
    int socket = launch(sandbox, dialect, options);
    TRY(socket);
    TRY(eval_adopt(eval, socket, options));
    int result = await_ready(eval, &outcome);
    if (result == 0 && outcome.has_exited)
        result = explain_exit(eval, &outcome);
    else if (result == -ETIMEDOUT)
        error_set(0, "it was not ready after %d s", START_SECONDS);
    else
        return result;
    CLEAN_UP(call(sandbox, dialect, name, "remove", NULL));
    return fail_context(result, "cannot start a %s in \"%s\"", dialect->kind, sandbox->name);
}

int deltabox_repl_open(deltabox *sandbox, enum deltabox_repl_kind kind, const char *name,
                       const struct deltabox_repl_options *options)
{
    const struct dialect *dialect = dialect_of(kind);
    int result = call(sandbox, dialect, name, "find", NULL);
    if (result != -ENOENT)
        return result;
    static const struct deltabox_repl_options defaults;
    options = options ? options : &defaults;
    TRY(check_settings(options->env));
    json_auto_t *described = describe(sandbox, options);
    if (!described)
        return fail(-EINVAL, "the options of a %s must be UTF-8", dialect->kind);
    result = start(sandbox, dialect, name, described);
    return result == -EEXIST ? 0 : result < 0 ? result : 1;
}

int deltabox_repl_interrupt(deltabox *sandbox, enum deltabox_repl_kind kind, const char *name)
{
    auto_message struct message reply = {0};
    scoped(eval_close) deltabox_eval *eval = NULL;
    struct eval_outcome outcome;
    TRY(call(sandbox, dialect_of(kind), name, "interrupt", &reply));
    if (field_flag(reply.body, "told"))
        return 0;
    TRY(eval_new(sandbox, dialect_of(kind), name, INTERRUPT_SECONDS, NULL, NULL, &eval));
    eval_clear_the_way(eval);
    TRY(eval_try_lock(eval));
    int result = await_ready(eval, &outcome);
    return result == -ETIMEDOUT ? fail(-EBUSY, "the %s takes no interrupt; wait, or restart it",
                                       dialect_of(kind)->kind)
                                : result;
}

int deltabox_repl_restart(deltabox *sandbox, enum deltabox_repl_kind kind, const char *name)
{
    auto_message struct message reply = {0};
    TRY(call(sandbox, dialect_of(kind), name, "remove", &reply));
    int result = start(sandbox, dialect_of(kind), name, json_object_get(reply.body, "options"));
    return result == -EEXIST ? 0 : result;
}

int deltabox_repl_remove(deltabox *sandbox, enum deltabox_repl_kind kind, const char *name)
{
    return call(sandbox, dialect_of(kind), name, "remove", NULL);
}

int deltabox_repl_list(deltabox *sandbox, char **json)
{
    auto_message struct message reply = {0};
    TRY(call(sandbox, dialect_of(DELTABOX_SHELL), NULL, "list", &reply));
    *json = must(json_dumps(json_object_get(reply.body, "list"), JSON_COMPACT));
    return 0;
}
