/* checkpoint, rollback and fork. */
#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/picker.h"
#include "cli/policy.h"
#include "cli/terminal.h"

static double seconds_since(int64_t start)
{
    return (double)(monotonic_ns() - start) / 1e9;
}

int run_checkpoint(const struct invocation *call)
{
    struct deltabox_checkpoint_options options = {.message = option_value(call, "message"),
                                                  .tag = option_value(call, "tag"),
                                                  .files_only = option_value(call, "files-only"),
                                                  .durable = option_value(call, "durable")};
    char id[DELTABOX_ID_SIZE];
    auto_free char *warning = NULL;
    int64_t start = monotonic_ns();
    TRY(option_value(call, "partial")
            ? deltabox_checkpoint_partial(call->sandbox, &options, id, &warning)
            : deltabox_checkpoint(call->sandbox, &options, id));
    if (warning)
        fprintf(stderr, "deltabox: %s\n", warning);
    if (call->json)
        return print_json(json_pack("{ss sf}", "id", id, "duration", seconds_since(start)));
    return print_result(call, "id", id);
}

static void print_ended(const json_t *ended)
{
    enum { SHOWN = 10 };
    size_t count = json_array_size(ended);
    for (size_t i = 0; i < count && i < SHOWN; i++) {
        const json_t *process = json_array_get(ended, i);
        auto_free char *name = printable(field_text(process, "name"));
        fprintf(stderr, "%s pid %d (%s)", i ? "," : "deltabox: the rollback ended",
                (int)json_integer_value(json_object_get(process, "pid")), name);
    }
    if (count)
        fputs(count > SHOWN ? SHORT_TEXT(" and %zu more\n", count - SHOWN) : "\n", stderr);
}

int run_rollback(const struct invocation *call)
{
    unsigned flags = (option_value(call, "discard") ? DELTABOX_DISCARD : 0) |
                     (option_value(call, "rebuild") ? DELTABOX_REBUILD : 0) |
                     (option_value(call, "files-only") ? DELTABOX_FILES_ONLY : 0);
    struct deltabox_rollback_result result;
    auto_free char *list = NULL;
    char picked[DELTABOX_ID_SIZE] = "";
    const char *named = call->operands.at[1];
    if (!named && !call->json && can_converse(STDERR_FILENO))
        TRY(pick_checkpoint(call->sandbox, picked));
    int64_t start = monotonic_ns();
    TRY(deltabox_rollback_with(call->sandbox, *picked ? picked : named, flags, &result, &list));
    json_auto_t *ended = list ? json_loads(list, 0, NULL) : json_array();
    if (*result.warning)
        fprintf(stderr, "deltabox: %s\n", result.warning);
    if (call->json)
        return print_json(json_pack("{ss ss? si sb sO sf}", "id", result.id, "undo",
                                    *result.undo ? result.undo : NULL, "rebuilt", result.rebuilt,
                                    "remounted", result.remounted, "ended", ended, "duration",
                                    seconds_since(start)));
    print_ended(ended);
    if (*result.undo && isatty(STDERR_FILENO))
        fprintf(stderr, "Back at %s. To undo: deltabox rollback %s %s\n", result.id,
                deltabox_name(call->sandbox), result.undo);
    return 0;
}

int run_fork(const struct invocation *call)
{
    size_t count;
    TRY(option_count(call, DELTABOX_FORKS_MAX, &count));
    auto_free deltabox **forks = allocate(count, sizeof(deltabox *));
    int64_t start = monotonic_ns();
    TRY(fork_with_options(call, count, forks));
    json_auto_t *names = json_array();
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(names, json_string(deltabox_name(forks[i])));
        if (!call->json)
            puts(deltabox_name(forks[i]));
        deltabox_close(forks[i]);
    }
    return call->json
               ? print_json(json_pack("{sO sf}", "names", names, "duration", seconds_since(start)))
               : 0;
}
