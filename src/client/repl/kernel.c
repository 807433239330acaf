/* A cell in a Python kernel. kernel.py is the other end, and what it sends is untrusted. */
#include "base/fiber.h"
#include "base/fields.h"
#include "base/io.h"
#include "base/repl.h"
#include "base/text.h"
#include "client/repl/eval.h"
#include "client/secrets.h"

enum { EVENT_MAX = 64 << 20 };

struct cell_run {
    struct deltabox_cell cell;
    json_t *request, *summary;
    struct collector output;
    buffer unfinished[3]; /* the start of a character of UTF-8 */
    buffer event;
    size_t results_size;
    bool truncated;
};

struct delivery {
    const struct deltabox_cell *cell;
    const char *json;
    int result;
};

static void call_handler(void *argument)
{
    struct delivery *delivery = argument;
    delivery->result = delivery->cell->event(delivery->cell->context, delivery->json);
}

/* Takes over the event. */
static int pass_on(const struct cell_run *run, json_t *event)
{
    auto_free char *json = run->cell.event ? must(json_dumps(event, JSON_COMPACT)) : NULL;
    struct delivery delivery = {&run->cell, json, 0};
    json_decref(event);
    if (json)
        fiber_call_outside(call_handler, &delivery);
    return delivery.result < 0
               ? fail(delivery.result, "cannot pass on an event: %s", strerror(-delivery.result))
               : 0;
}

/* How many bytes at the end begin a character and do not finish it. */
static size_t unfinished_size(const buffer *text)
{
    for (size_t size = 1; size < 4 && size <= text->count; size++) {
        unsigned char byte = (unsigned char)text->at[text->count - size];
        if ((byte & 0xc0) != 0x80)
            return byte >= (size == 1 ? 0xc0 : size == 2 ? 0xe0 : 0xf0) ? size : 0;
    }
    return 0;
}

/* It leaves the last `kept` bytes for later. */
static int pass_on_text(struct cell_run *run, int stream, size_t kept)
{
    buffer *text = &run->unfinished[stream];
    size_t size = text->count - kept;
    if (!size)
        return 0;
    json_t *event = json_pack("{ss so}", "type", stream == 1 ? "stdout" : "stderr", "text",
                              bytes_json(text->at, size));
    memmove(text->at, text->at + size, kept);
    text->count = kept;
    return pass_on(run, event);
}

static int on_result(struct cell_run *run, const json_t *event)
{
    json_t *data = json_object_get(event, "data"), *metadata = json_object_get(event, "metadata");
    if (!json_is_object(data) || !json_is_object(metadata))
        return 0;
    json_t *result = json_pack("{ss sO sO sb}", "type", "result", "data", data, "metadata",
                               metadata, "main", field_flag(event, "main"));
    if (run->cell.event)
        return pass_on(run, result);
    run->results_size += run->event.count;
    json_object_del(result, "type");
    if (run->results_size <= (run->cell.limit ? run->cell.limit : OUTPUT_LIMIT))
        return json_array_append_new(json_object_get(run->summary, "results"), result);
    run->truncated = true;
    json_decref(result);
    return 0;
}

static json_t *text_of(const json_t *event, const char *key)
{
    json_t *text = json_object_get(event, key);
    return json_is_string(text) ? json_incref(text) : json_string("");
}

static int on_error(struct cell_run *run, const json_t *event)
{
    json_t *error = json_pack("{so so so}", "name", text_of(event, "name"), "value",
                              text_of(event, "value"), "traceback", text_of(event, "traceback"));
    json_t *told = json_pack("{ss}", "type", "error");
    json_object_update(told, error);
    json_object_set_new(run->summary, "error", error);
    return pass_on(run, told);
}

static int on_count(struct cell_run *run, const json_t *event)
{
    json_int_t count = json_integer_value(json_object_get(event, "execution_count"));
    json_object_set_new(run->summary, "execution_count", json_integer(count));
    return pass_on(run, json_pack("{ss sI}", "type", "count", "execution_count", count));
}

static json_t *parse_event(const buffer *text)
{
    if (!text->count || text->count > EVENT_MAX)
        return NULL;
    json_t *event = json_loadb(text->at, text->count, JSON_ALLOW_NUL, NULL);
    /* Python's integers have no bound. */
    return event
               ? event
               : json_loadb(text->at, text->count, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
}

static int on_event(struct cell_run *run)
{
    json_auto_t *event = parse_event(&run->event);
    const char *type = field_text(event, "type");
    run->truncated |= !event;
    return strcmp(type, "result") == 0  ? on_result(run, event)
           : strcmp(type, "error") == 0 ? on_error(run, event)
           : strcmp(type, "count") == 0 ? on_count(run, event)
                                        : 0;
}

static int on_frame(void *context, int stream, const struct frame *frame)
{
    struct cell_run *run = context;
    if (frame->tag == TAG_EVENT_END) {
        int result = on_event(run);
        run->event.count = 0;
        return result;
    }
    if (frame->tag == TAG_EVENT)
        run->event.count = 0;
    if (frame->tag && run->event.count <= EVENT_MAX)
        buffer_add(&run->event, frame->text, frame->size);
    if (frame->tag)
        return 0;
    if (!run->cell.event)
        return collector_add(&run->output, &(struct deltabox_io){.limit = run->cell.limit}, stream,
                             frame->text, frame->size);
    buffer_add(&run->unfinished[stream], frame->text, frame->size);
    return pass_on_text(run, stream, unfinished_size(&run->unfinished[stream]));
}

/* The kernel learns of a fork from a sandbox other than that of its last cell. */
static char *give_text(void *context, const json_t *grant)
{
    struct cell_run *run = context;
    json_object_update_new(
        run->request, json_pack("{ss sb}", "sandbox", field_text(grant, "sandbox"), "keep_seeds",
                                run->cell.keep_seeds || field_flag(grant, "keep_seeds")));
    return must(json_dumps(run->request, JSON_COMPACT));
}

static void free_run(void *context)
{
    struct cell_run *run = context;
    json_decref(run->request);
    json_decref(run->summary);
    collector_free(&run->output);
    vec_free(&run->unfinished[1]);
    vec_free(&run->unfinished[2]);
    vec_free(&run->event);
    free(run);
}

static const struct eval_handlers handlers = {give_text, on_frame, free_run};

static int start(deltabox *sandbox, const char *name, const struct deltabox_cell *cell,
                 json_t *request, deltabox_eval **ret)
{
    struct cell_run *run = allocate(1, sizeof *run);
    *run = (struct cell_run){.cell = *cell,
                             .request = json_incref(request),
                             .summary =
                                 json_pack("{s[] sn sn}", "results", "error", "execution_count")};
    scoped(eval_close) deltabox_eval *eval = NULL;
    TRY(eval_new(sandbox, dialect_of(DELTABOX_KERNEL), name, cell->timeout, &handlers, run, &eval));
    TRY(eval_try_lock(eval));
    *ret = eval;
    eval = NULL;
    return 0;
}

int deltabox_code_start(deltabox *sandbox, const char *name, const struct deltabox_cell *cell,
                        deltabox_eval **eval)
{
    if (!cell->code || strlen(cell->code) > TEXT_MAX)
        return fail(cell->code ? -E2BIG : -EINVAL, "a cell is a text of up to 16 MiB");
    TRY(check_settings(cell->env));
    auto_free char *code = concealed_text(sandbox, cell->code);
    json_auto_t *request =
        with_text(json_pack("{so}", "env", concealed_settings(sandbox, cell->env)), "code", code);
    if (!request)
        return fail(-EINVAL, "a cell and its variables must be UTF-8");
    int result = start(sandbox, name, cell, request, eval);
    if (result != -ENOENT || (name && strcmp(name, REPL_DEFAULT) != 0))
        return result;
    TRY(deltabox_repl_open(sandbox, DELTABOX_KERNEL, NULL, NULL));
    return start(sandbox, name, cell, request, eval);
}

static json_t *take_stream(struct cell_run *run, int stream)
{
    struct deltabox_output output = collector_take(&run->output, stream);
    auto_free char *data = output.data;
    run->truncated |= output.truncated;
    return bytes_json(data, output.size);
}

int deltabox_code_finish(deltabox_eval *eval, char **json)
{
    struct cell_run *run = eval_context(eval, &handlers);
    struct eval_outcome outcome;
    if (!run)
        return fail(-EINVAL, "that is not a kernel's cell");
    TRY(eval_finish(eval, &outcome));
    TRY(pass_on_text(run, 1, 0));
    TRY(pass_on_text(run, 2, 0));
    if (outcome.has_exited)
        return fail(-EOWNERDEAD, "the kernel ended during the cell, %s; restart it, or roll back",
                    outcome.out_of_memory ? "for lack of memory"
                                          : SHORT_TEXT("with exit code %d", outcome.exit_code));
    json_object_set_new(run->summary, "stdout", take_stream(run, 1));
    json_object_set_new(run->summary, "stderr", take_stream(run, 2));
    json_object_update_new(run->summary,
                           json_pack("{sb sb sf sf}", "timed_out", outcome.timed_out, "truncated",
                                     run->truncated, "duration", outcome.cost.duration, "cpu_time",
                                     outcome.cost.cpu_time));
    *json = must(json_dumps(run->summary, JSON_COMPACT));
    return 0;
}

int deltabox_code_run(deltabox *sandbox, const char *name, const struct deltabox_cell *cell,
                      char **json)
{
    scoped(eval_close) deltabox_eval *eval = NULL;
    TRY(deltabox_code_start(sandbox, name, cell, &eval));
    int outcome;
    while ((outcome = deltabox_code_finish(eval, json)) == -EINTR)
        ;
    return outcome;
}
