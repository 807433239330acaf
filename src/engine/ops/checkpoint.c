#include "base/error.h"
#include "base/fault.h"
#include "base/text.h"
#include "engine/live/pause.h"
#include "engine/live/seal.h"

enum { CHECKPOINTS_MAX = 100000, MESSAGE_MAX = 16 << 10 };

static int try_capture(struct sandbox *sandbox, struct checkpoint *checkpoint, bool partial,
                       bool may_wait)
{
    const struct processes *processes = &sandbox->live->processes;
    scoped(pause_end) struct pause pause;
    pause_begin(&pause, sandbox);
    if (!pause.failure)
        agent_note_children(&sandbox->agent, processes, checkpoint);
    int result = checkpoint->files_only ? 0
                 : partial ? pause_save_what_can_be(&pause, checkpoint, &sandbox->holders, may_wait)
                           : pause_save_processes(&pause, checkpoint, &sandbox->holders);
    fault_point("amid-checkpoint");
    if (result == -EAGAIN && may_wait)
        return 1;
    if (result < 0) {
        auto_free char *why = copy_string(error_text());
        return fail(
            result == -EAGAIN ? -ENOTSUP : result,
            "%s. Stop it, or save the rest with --partial or the files alone with --files-only",
            why);
    }
    return pause_save_files(&pause, checkpoint,
                            !pause.failure && !processes->all.count && !processes->pinned.count &&
                                !processes->refused.count);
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
    if (history->size + blob_dir_total(sandbox->store) > sandbox->size_limit)
        history_measure(history);
    if (history->size > sandbox->size_limit)
        return fail(-EDQUOT,
                    "its checkpoints take %s, which is past its limit of %s; `deltabox gc` drops "
                    "those no longer needed",
                    SIZE_TEXT(history->size), SIZE_TEXT(sandbox->size_limit));
    return saver_make_room(sandbox);
}

void sandbox_warm(const struct sandbox *sandbox, const struct checkpoint *last)
{
    enum { AHEAD_MAX = 4096 };
    uint64_t pages = 3 * last->size / PAGE_BYTES;
    pages = pages < AHEAD_MAX ? pages : AHEAD_MAX;
    vec_each(holder, &sandbox->holders)
        pages += holder->pages;
    pages_warm(sandbox->store, pages);
}

int sandbox_checkpoint(struct sandbox *sandbox, const struct checkpoint_options *options,
                       struct checkpoint **ret)
{
    if (options->tag)
        TRY(tag_check(options->tag));
    if (options->message && strlen(options->message) > MESSAGE_MAX)
        return fail(-EINVAL, "a message has up to %d KiB", MESSAGE_MAX >> 10);
    sandbox_drain(sandbox, SIZE_MAX);
    if (!options->automatic)
        TRY(check_room(sandbox));
    uint64_t before = sandbox_size(sandbox->store);
    struct checkpoint *checkpoint = checkpoint_new(options->message);
    checkpoint->files_only = options->files_only;
    checkpoint->automatic = options->automatic;
    if (options->tag)
        vec_push(&checkpoint->tags, copy_string(options->tag));
    int result = capture(sandbox, checkpoint, options->partial);
    if (result == 0)
        result = saver_accept(sandbox, checkpoint);
    if (result < 0) {
        holders_release(&sandbox->holders);
        seal_undo(sandbox);
        return checkpoint_free(checkpoint), result;
    }
    sandbox->draining = checkpoint;
    checkpoint->size = sandbox_growth_by(sandbox->store, checkpoint, before);
    history_add(&sandbox->history, checkpoint);
    saver_note(sandbox, SAVE_SOON);
    sandbox_note_target(sandbox, sandbox->sealing.checkpoint);
    sandbox_warm(sandbox, checkpoint);
    *ret = checkpoint;
    return 0;
}

void sandbox_drain(struct sandbox *sandbox, size_t most)
{
    enum { PAGES_AT_ONCE = 4096 };
    while (sandbox->holders.count) {
        uint64_t before = sandbox_size(sandbox->store);
        fault_point("amid-drain");
        if (fault_error("drain-memory") < 0 ||
            holders_drain(&sandbox->holders, most < PAGES_AT_ONCE ? most : PAGES_AT_ONCE) < 0) {
            auto_free char *why = copy_string(error_text());
            holders_release(&sandbox->holders);
            checkpoint_lose_processes(sandbox->draining, why);
            return;
        }
        history_grow(&sandbox->history, sandbox->draining, sandbox_growth(sandbox->store, before));
        if (most != SIZE_MAX)
            return;
    }
}
