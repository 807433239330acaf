/* A checkpoint pauses the sandbox, captures its processes and then its files, and lets it go on.
 * The files are in the journal before the id is given out. Memory that holders keep, and the new
 * mount after a seal, are left to engine/live/deferred.h. */
#include "base/error.h"
#include "base/fault.h"
#include "base/text.h"
#include "engine/live/pause.h"
#include "engine/live/seal.h"
#include "engine/ops/ops.h"

enum { CHECKPOINTS_MAX = 100000, MESSAGE_MAX = 16 << 10 };

static int capture_in(struct pause *pause, struct checkpoint *checkpoint, holder_list *holders,
                      bool partial, bool may_wait)
{
    const struct processes *processes = &pause->sandbox->live->processes;
    int result = checkpoint->files_only ? 0
                 : partial ? pause_save_what_can_be(pause, checkpoint, holders, may_wait)
                           : pause_save_processes(pause, checkpoint, holders);
    fault_point("amid-checkpoint");
    if (result == -EAGAIN && may_wait)
        return 1;
    if (result < 0)
        return fail_advice(
            result == -EAGAIN ? -ENOTSUP : result,
            "Stop it, or save the rest with --partial or the files alone with --files-only");
    return pause_save_files(pause, checkpoint,
                            holders && !pause->failure.code && !processes_count(processes) &&
                                !processes->pinned.count && !processes->refused.count);
}

static int try_capture(struct sandbox *sandbox, struct checkpoint *checkpoint, bool partial,
                       bool may_wait)
{
    struct drain *drain = &sandbox->deferred.drain;
    holder_list *holders = drain->waiting.count ? NULL : &drain->holders;
    scoped(pause_end) struct pause pause;
    pause_begin_beside_sleepers(&pause, sandbox, sandbox->history.head);
    if (!pause.failure.code)
        agent_note_children(&sandbox->agent, &sandbox->live->processes, checkpoint);
    int result = capture_in(&pause, checkpoint, holders, partial, may_wait);
    if (result != -ERESTART)
        return result;
    if (holders)
        holders_release(holders);
    checkpoint_drop_processes(checkpoint);
    return capture_in(&pause, checkpoint, holders, partial, may_wait);
}

static int capture(struct sandbox *sandbox, struct checkpoint *checkpoint, bool partial)
{
    int result;
    for (unsigned wait = 0;
         (result = try_capture(sandbox, checkpoint, partial, pause_may_retry(wait))) == 1;)
        pause_wait(&wait);
    return result;
}

static int check_room(struct sandbox *sandbox)
{
    struct history *history = &sandbox->history;
    if (history->all.count >= CHECKPOINTS_MAX)
        return fail(-EDQUOT, "it has %d checkpoints; `deltabox gc` drops those no longer needed",
                    CHECKPOINTS_MAX);
    if (history->size + blob_dir_total(sandbox->store) > sandbox->history.size_limit)
        history_measure(history);
    if (history->size > sandbox->history.size_limit)
        return fail(-EDQUOT,
                    "its checkpoints take %s, which is past its limit of %s; `deltabox gc` drops "
                    "those no longer needed",
                    SIZE_TEXT(history->size), SIZE_TEXT(sandbox->history.size_limit));
    return saver_make_room(sandbox);
}

int sandbox_checkpoint(struct sandbox *sandbox, const struct checkpoint_options *options,
                       struct checkpoint **ret)
{
    if (options->tag)
        TRY(tag_check(options->tag));
    if (options->message && strlen(options->message) > MESSAGE_MAX)
        return fail(-EINVAL, "a message has up to %d KiB", MESSAGE_MAX >> 10);
    if (options->expires) {
        drain_finish(&sandbox->deferred.drain, &sandbox->history);
        history_prune(&sandbox->history);
    }
    drain_finish_if_short(&sandbox->deferred.drain, &sandbox->history);
    if (!options->automatic)
        TRY(check_room(sandbox));
    uint64_t before = history_bytes_loaded(sandbox->store);
    struct checkpoint *checkpoint = checkpoint_new(options->message);
    checkpoint->files_only = options->files_only;
    checkpoint->automatic = options->automatic || options->expires;
    if (options->tag)
        vec_push(&checkpoint->tags, copy_string(options->tag));
    int result = capture(sandbox, checkpoint, options->partial);
    if (result == 0)
        result = saver_accept(sandbox, checkpoint);
    if (result < 0) {
        drain_withdraw(&sandbox->deferred.drain);
        seal_undo(sandbox);
        return checkpoint_free(checkpoint), result;
    }
    drain_add(&sandbox->deferred.drain, checkpoint);
    checkpoint->size = history_growth_by(sandbox->store, checkpoint, before);
    history_add(&sandbox->history, checkpoint);
    if (options->expires)
        sandbox->history.head = checkpoint;
    saver_note(&sandbox->saver, SAVE_SOON);
    sandbox_note_target(sandbox, sandbox->deferred.seal.checkpoint);
    drain_expect(&sandbox->deferred.drain, sandbox->store, checkpoint);
    *ret = checkpoint;
    return 0;
}

int sandbox_finish_whole(struct sandbox *sandbox, const struct checkpoint *checkpoint)
{
    sandbox_settle(sandbox, SETTLE_MEMORY);
    return checkpoint->left_out ? fail(-EIO, "checkpoint %s has the files alone: %s",
                                       checkpoint->id, checkpoint->left_out)
                                : 0;
}

int sandbox_open_checkpoint(struct sandbox *sandbox, const char *name,
                            const struct checkpoint_options *options, struct checkpoint **ret)
{
    if (!name) {
        TRY(sandbox_checkpoint(sandbox, options, ret));
        TRY(sandbox_finish_whole(sandbox, *ret));
    }
    sandbox_settle(sandbox, SETTLE_MEMORY);
    return history_open(&sandbox->history, name, ret);
}
