/* What deltabox adds to E2B's API: checkpoints, and rollback in place. */
#include "serve/guests.h"
#include "serve/handlers.h"

int answer_checkpoint(struct rpc *rpc)
{
    struct deltabox_checkpoint_options options = {0};
    char id[DELTABOX_ID_SIZE];
    int with_memory = true;
    TRY(unpack_given(rpc->in, "{s?s s?s s?b}", "message", &options.message, "name", &options.tag,
                     "memory", &with_memory));
    options.files_only = !with_memory;
    TRY(guest_check_running(rpc->guest));
    TRY(deltabox_checkpoint(rpc->guest->sandbox, &options, id));
    return reply_json(rpc, 201, json_pack("{ss}", "checkpointID", id));
}

int answer_checkpoints(struct rpc *rpc)
{
    auto_free char *text = NULL;
    TRY(guest_check_running(rpc->guest));
    TRY(deltabox_log(rpc->guest->sandbox, &text));
    return reply_json(rpc, 200, json_loads(text, 0, NULL));
}

int answer_rollback(struct rpc *rpc)
{
    struct deltabox_rollback_result result;
    const char *id = NULL;
    int discards = false;
    TRY(unpack_given(rpc->in, "{s?s s?b}", "checkpointID", &id, "discard", &discards));
    TRY(guest_check_running(rpc->guest));
    TRY(deltabox_rollback(rpc->guest->sandbox, id, discards ? DELTABOX_DISCARD : 0, &result));
    return reply_json(rpc, 200,
                      json_pack("{ss ss* ss*}", "checkpointID", result.id, "undoID",
                                *result.undo ? result.undo : NULL, "warning",
                                *result.warning ? result.warning : NULL));
}

int answer_gc(struct rpc *rpc)
{
    int last = 0;
    TRY(unpack_given(rpc->in, "{s?i}", "last", &last));
    TRY(guest_check_running(rpc->guest));
    int dropped = deltabox_gc_with(rpc->guest->sandbox, NULL, last > 0 ? (size_t)last : 0);
    return dropped < 0 ? dropped : reply_json(rpc, 200, json_pack("{si}", "dropped", dropped));
}
