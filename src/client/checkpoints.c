/* The tree of checkpoints. */
#include "base/io.h"
#include "base/text.h"
#include "client/handle.h"

static void copy_field(char *to, size_t size, const struct message *reply, const char *key)
{
    const char *text = json_string_value(json_object_get(reply->body, key));
    format_into(to, size, "%s", text ? text : "");
}

/* It is partial if there is somewhere to put the warning. */
static int take(deltabox *sandbox, const struct deltabox_checkpoint_options *options,
                char id[DELTABOX_ID_SIZE], char **warning)
{
    static const struct deltabox_checkpoint_options defaults;
    options = options ? options : &defaults;
    json_t *body = json_pack("{ss sb sb sb}", "verb", "checkpoint", "durable", options->durable,
                             "files_only", options->files_only, "partial", warning != NULL);
    body = with_text(with_text(body, "message", options->message), "tag", options->tag);
    auto_message struct message reply = {0};
    TRY(handle_call(sandbox, body, &reply));
    copy_field(id, DELTABOX_ID_SIZE, &reply, "id");
    const char *text = json_string_value(json_object_get(reply.body, "warning"));
    if (warning)
        *warning = text ? copy_string(text) : NULL;
    return 0;
}

int deltabox_checkpoint(deltabox *sandbox, const struct deltabox_checkpoint_options *options,
                        char id[DELTABOX_ID_SIZE])
{
    return take(sandbox, options, id, NULL);
}

int deltabox_checkpoint_partial(deltabox *sandbox,
                                const struct deltabox_checkpoint_options *options,
                                char id[DELTABOX_ID_SIZE], char **warning)
{
    auto_free char *unwanted = NULL;
    return take(sandbox, options, id, warning ? warning : &unwanted);
}

int deltabox_rollback(deltabox *sandbox, const char *checkpoint, unsigned flags,
                      struct deltabox_rollback_result *result)
{
    return deltabox_rollback_with(sandbox, checkpoint, flags, result, NULL);
}

int deltabox_rollback_with(deltabox *sandbox, const char *checkpoint, unsigned flags,
                           struct deltabox_rollback_result *result, char **ended)
{
    json_t *body =
        json_pack("{ss sb sb sb}", "verb", "rollback", "files_only", flags & DELTABOX_FILES_ONLY,
                  "discard", flags & DELTABOX_DISCARD, "rebuild", flags & DELTABOX_REBUILD);
    auto_message struct message reply = {0};
    TRY(handle_call(sandbox, with_text(body, "checkpoint", checkpoint), &reply));
    const json_t *list = json_object_get(reply.body, "ended");
    if (ended)
        *ended = json_array_size(list) ? json_dumps(list, JSON_COMPACT) : NULL;
    if (!result)
        return 0;
    copy_field(result->id, sizeof result->id, &reply, "id");
    copy_field(result->undo, sizeof result->undo, &reply, "undo");
    copy_field(result->warning, sizeof result->warning, &reply, "warning");
    result->rebuilt = (int)json_integer_value(json_object_get(reply.body, "rebuilt"));
    result->remounted = json_is_true(json_object_get(reply.body, "remounted"));
    return 0;
}

int deltabox_tag(deltabox *sandbox, const char *tag, const char *checkpoint)
{
    json_t *body = with_text(json_pack("{ss}", "verb", "tag"), "tag", tag);
    return handle_call(sandbox, with_text(body, "checkpoint", checkpoint), NULL);
}

int deltabox_untag(deltabox *sandbox, const char *tag)
{
    return handle_call(
        sandbox, with_text(json_pack("{ss sb}", "verb", "tag", "delete", true), "tag", tag), NULL);
}

int deltabox_gc(deltabox *sandbox, const char *const *keep)
{
    return deltabox_gc_with(sandbox, keep, 0);
}

int deltabox_gc_with(deltabox *sandbox, const char *const *keep, size_t last)
{
    auto_message struct message request = {
        .body = json_pack("{ss si}", "verb", "gc", "last", last < INT_MAX ? (int)last : INT_MAX)};
    auto_message struct message reply = {0};
    pack_strings(&request.bytes, keep);
    TRY(handle_exchange(sandbox, &request, &reply));
    return (int)json_integer_value(json_object_get(reply.body, "dropped"));
}
