#include "agent/repl_tools.h"

#include "agent/excerpt.h"
#include "agent/tool_images.h"
#include "base/fields.h"
#include "base/io.h"
#include "net/base64.h"

enum { RESULTS_SHOWN = 20, RESULTS_ROOM = 24000 };

struct cell_output {
    struct tool_call *call;
    struct excerpt streams[2];
    json_t *results;
    size_t used, left_out;
};

static const char *name_of(const struct tool_call *call)
{
    return json_string_value(json_object_get(call->arguments, "name"));
}

static int open_repl(struct tool_call *call, enum deltabox_repl_kind kind)
{
    int started = deltabox_repl_open(call->sandbox, kind, name_of(call), NULL);
    if (started || !field_flag(call->arguments, "restart"))
        return started;
    return deltabox_repl_restart(call->sandbox, kind, name_of(call));
}

/* With NULL, the call's eval is freed. */
static void set_eval(struct tool_call *call, deltabox_eval *eval)
{
    pthread_mutex_lock(&call->tools->lock);
    deltabox_eval_free(call->eval);
    call->eval = eval;
    if (eval && call->cancelled)
        deltabox_eval_interrupt(eval);
    pthread_mutex_unlock(&call->tools->lock);
}

int run_shell_tool(struct tool_call *call)
{
    auto_free struct excerpt *streams = allocate(2, sizeof *streams);
    scoped(deltabox_result_free) struct deltabox_result result = {0};
    deltabox_eval *eval = NULL;
    int outcome, started = open_repl(call, DELTABOX_SHELL);
    TRY(started);
    TRY(deltabox_shell_start(
        call->sandbox, name_of(call), field_text(call->arguments, "command"), tool_timeout(call),
        &(struct deltabox_io){.output = excerpts_collect, .context = streams}, &eval));
    set_eval(call, eval);
    while ((outcome = deltabox_shell_finish(eval, &result)) == -EINTR)
        ;
    set_eval(call, NULL);
    TRY(outcome);
    call->result = excerpts_result(streams, &result);
    if (started)
        json_object_set_new(call->result, "new_shell", json_true());
    return 0;
}

static json_t *shortened(const json_t *text)
{
    auto_free struct excerpt *excerpt = allocate(1, sizeof *excerpt);
    excerpt_add(excerpt, json_string_value(text), json_string_length(text));
    return excerpt_json(excerpt);
}

static bool add_image(struct tool_call *call, const json_t *bundle)
{
    const char *type;
    json_t *value;
    json_object_foreach((json_t *)bundle, type, value) {
        auto_vec buffer image = {0};
        if (strncmp(type, "image/", 6) == 0 && json_is_string(value) &&
            base64_decode(json_string_value(value), &image) &&
            tool_add_image(call, image.at, image.count))
            return true;
    }
    return false;
}

static void add_result(struct cell_output *output, const json_t *bundle)
{
    const json_t *text = json_object_get(bundle, "text/markdown");
    bool has_image = add_image(output->call, bundle);
    if (!has_image &&
        (json_array_size(output->results) >= RESULTS_SHOWN || output->used >= RESULTS_ROOM)) {
        output->left_out++;
        return;
    }
    json_t *shown = shortened(text ? text : json_object_get(bundle, "text/plain"));
    output->used += json_string_length(shown);
    json_array_append_new(output->results, shown);
    output->left_out += !has_image && json_object_get(bundle, "image/png");
}

static int on_event(void *context, const char *json)
{
    struct cell_output *output = context;
    json_auto_t *event = json_loads(json, JSON_ALLOW_NUL, NULL);
    const char *type = field_text(event, "type");
    const json_t *text = json_object_get(event, "text");
    if (strcmp(type, "result") == 0)
        add_result(output, json_object_get(event, "data"));
    else if (text)
        excerpt_add(&output->streams[strcmp(type, "stderr") == 0], json_string_value(text),
                    json_string_length(text));
    return 0;
}

static json_t *describe_error(const json_t *error)
{
    if (!json_is_object(error))
        return json_null();
    return json_pack("{so so so}", "name", shortened(json_object_get(error, "name")), "value",
                     shortened(json_object_get(error, "value")), "traceback",
                     shortened(json_object_get(error, "traceback")));
}

int run_code_tool(struct tool_call *call)
{
    json_auto_t *results = json_array();
    auto_free struct cell_output *output = allocate(1, sizeof *output);
    auto_free char *text = NULL;
    output->call = call;
    output->results = results;
    struct deltabox_cell cell = {field_text(call->arguments, "code"), .timeout = tool_timeout(call),
                                 .event = on_event, .context = output};
    deltabox_eval *eval = NULL;
    int outcome, started = open_repl(call, DELTABOX_KERNEL);
    TRY(started);
    TRY(deltabox_code_start(call->sandbox, name_of(call), &cell, &eval));
    set_eval(call, eval);
    while ((outcome = deltabox_code_finish(eval, &text)) == -EINTR)
        ;
    set_eval(call, NULL);
    TRY(outcome);
    json_auto_t *summary = json_loads(text, JSON_ALLOW_NUL, NULL);
    call->result =
        json_pack("{so so sO so sb so* so*}", "stdout", excerpt_json(&output->streams[0]), "stderr",
                  excerpt_json(&output->streams[1]), "results", results, "error",
                  describe_error(json_object_get(summary, "error")), "timed_out",
                  field_flag(summary, "timed_out"), "results_left_out",
                  output->left_out ? json_integer((json_int_t)output->left_out) : NULL,
                  "new_kernel", started ? json_true() : NULL);
    return 0;
}
