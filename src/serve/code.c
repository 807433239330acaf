/* E2B's code interpreter. A context is a kernel of the sandbox, and its id is the kernel's name. */
#include "base/fields.h"
#include "base/io.h"
#include "serve/guests.h"
#include "serve/handlers.h"
#include "serve/scripts.h"
#include "serve/stream.h"

/* It is always listed, and starts with its first cell. */
#define DEFAULT_CONTEXT "default"

static const char *const formats[][2] = {
    {"text/plain", "text"},        {"text/html", "html"},
    {"text/markdown", "markdown"}, {"image/svg+xml", "svg"},
    {"image/png", "png"},          {"image/jpeg", "jpeg"},
    {"application/pdf", "pdf"},    {"text/latex", "latex"},
    {"application/json", "json"},  {"application/javascript", "javascript"}};

static int check_language(const json_t *in)
{
    const char *language = field_text(in, "language");
    return !*language || strcmp(language, "python") == 0
               ? 0
               : fail(-ENOTSUP, "deltabox runs only Python as code, and not %.40s; use a command",
                      language);
}

/* E2B gives a string without the quotes of its repr. */
static void unquote(json_t *result)
{
    const char *text = field_text(result, "text");
    size_t size = json_string_length(json_object_get(result, "text"));
    if (size >= 2 && (*text == '\'' || *text == '"') && text[size - 1] == *text)
        json_object_set_new(result, "text", json_stringn(text + 1, size - 2));
}

static json_t *result_json(const json_t *event)
{
    json_t *extra = json_copy(json_object_get(event, "data"));
    json_t *result =
        json_pack("{ss sb}", "type", "result", "is_main_result", field_flag(event, "main"));
    for (size_t i = 0; i < COUNT(formats); i++) {
        json_object_set(result, formats[i][1], json_object_get(extra, formats[i][0]));
        json_object_del(extra, formats[i][0]);
    }
    json_object_set_new(result, "extra", extra);
    unquote(result);
    return result;
}

static json_t *translate(json_t *event)
{
    const char *type = field_text(event, "type");
    if (strcmp(type, "result") == 0)
        return result_json(event);
    if (strcmp(type, "count") == 0)
        json_object_set_new(event, "type", json_string("number_of_executions"));
    json_object_set_new(event, "timestamp", json_integer((json_int_t)(wall_seconds() * 1e9)));
    return json_incref(event);
}

/* Python's SDK ends a line at some characters that are not ASCII. */
static int write_line(int stream, const json_t *line)
{
    auto_free char *text = must(json_dumps(line, JSON_COMPACT | JSON_ENSURE_ASCII));
    size_t size = strlen(text);
    text[size] = '\n';
    return stream_write(stream, text, size + 1);
}

struct execution {
    int stream;
    bool has_begun;
};

static int on_event(void *context, const char *text)
{
    struct execution *execution = context;
    json_auto_t *event = json_loads(text, JSON_ALLOW_NUL, NULL);
    if (!json_is_object(event))
        return fail(-EBADMSG, "the kernel's answer is malformed");
    json_auto_t *line = translate(event);
    execution->has_begun = true;
    return write_line(execution->stream, line);
}

/* Once the answer has begun, a failure can only be told as an error of the cell. */
static int produce_events(struct rpc *rpc, int stream)
{
    auto_strings string_list settings = {0};
    auto_free char *summary = NULL;
    struct execution execution = {stream, false};
    struct deltabox_cell cell = {.event = on_event, .context = &execution};
    const char *name = NULL;
    TRY(unpack_given(rpc->in, "{ss s?s}", "code", &cell.code, "context_id", &name));
    TRY(check_language(rpc->in));
    TRY(check_variables(rpc->in, "env_vars"));
    list_variables(rpc->in, "env_vars", &settings);
    vec_push(&settings, NULL);
    cell.env = (const char **)settings.at;
    int result = deltabox_code_run(rpc->guest->sandbox, name, &cell, &summary);
    if (result >= 0 || !execution.has_begun || guest_explain(rpc->guest, result) == -EHOSTDOWN)
        return result == -ELIBACC ? -ENOTSUP : result;
    json_auto_t *error = json_pack("{ss ss ss ss}", "type", "error", "name", "KernelError", "value",
                                   deltabox_error(), "traceback", "");
    return write_line(stream, error);
}

int answer_execute(struct rpc *rpc)
{
    return stream_produce(rpc, "application/x-ndjson", produce_events);
}

static json_t *context_json(const char *name, const char *directory)
{
    return json_pack("{ss ss ss}", "id", name, "language", "python", "cwd",
                     *directory ? directory : ".");
}

int answer_context_create(struct rpc *rpc)
{
    auto_free char *directory = NULL;
    char name[17];
    random_hex(name, sizeof name - 1);
    TRY(check_language(rpc->in));
    TRY(path_expand(rpc, field_text(rpc->in, "cwd"), &directory));
    int result =
        deltabox_repl_open(rpc->guest->sandbox, DELTABOX_KERNEL, name,
                           &(struct deltabox_repl_options){.cwd = *directory ? directory : NULL});
    TRY(result == -ELIBACC ? -ENOTSUP : result);
    return reply_json(rpc, 200, context_json(name, field_text(rpc->in, "cwd")));
}

int answer_contexts(struct rpc *rpc)
{
    auto_free char *text = NULL;
    TRY(deltabox_repl_list(rpc->guest->sandbox, &text));
    json_auto_t *rows = json_loads(text, 0, NULL);
    json_t *list = json_pack("[o]", context_json(DEFAULT_CONTEXT, ""));
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (strcmp(field_text(row, "kind"), "kernel") == 0 &&
            strcmp(field_text(row, "name"), DEFAULT_CONTEXT) != 0)
            json_array_append_new(list,
                                  context_json(field_text(row, "name"), field_text(row, "cwd")));
    }
    return reply_json(rpc, 200, list);
}

int answer_context_restart(struct rpc *rpc)
{
    int result = deltabox_repl_restart(rpc->guest->sandbox, DELTABOX_KERNEL, rpc->argument);
    return result == -ENOENT && strcmp(rpc->argument, DEFAULT_CONTEXT) == 0 ? 0 : result;
}

int answer_context_remove(struct rpc *rpc)
{
    return deltabox_repl_remove(rpc->guest->sandbox, DELTABOX_KERNEL, rpc->argument);
}
