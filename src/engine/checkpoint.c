#include "base/error.h"
#include "base/text.h"
#include "engine/pause.h"

static int try_capture(struct sandbox *sandbox, struct checkpoint *checkpoint, bool may_wait)
{
    scoped(pause_end) struct pause pause;
    pause_begin(&pause, sandbox);
    int result = checkpoint->files_only ? 0 : pause_save_processes(&pause, checkpoint);
    if (result == -EAGAIN && may_wait)
        return 1;
    if (result < 0) {
        auto_free char *why = copy_string(error_text());
        return fail(result == -EAGAIN ? -ENOTSUP : result,
                    "%s. Stop it, or save the files alone with --files-only", why);
    }
    return pause_save_files(&pause, checkpoint,
                            !pause.failure && !sandbox->live->processes.all.count &&
                                !sandbox->live->processes.pinned.count);
}

static int capture(struct sandbox *sandbox, struct checkpoint *checkpoint)
{
    int result;
    for (unsigned wait = 0; (result = try_capture(sandbox, checkpoint, pause_may_retry(wait))) == 1;
         pause_wait(&wait)) {
        checkpoint_drop_processes(checkpoint);
        checkpoint->files_only = false;
    }
    return result;
}

static int check_limit(const char *what, uint64_t used, uint64_t limit)
{
    if (used <= limit)
        return 0;
    return fail(-EDQUOT,
                "its checkpoints take %s%s, which is past its limit of %s; `deltabox gc` drops "
                "those no longer needed",
                SIZE_TEXT(used), what, SIZE_TEXT(limit));
}

/* A keeper that ran out of memory would be killed, and its checkpoints with it. */
static int check_room(struct sandbox *sandbox)
{
    static uint64_t memory;
    if (!memory)
        memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * PAGE_BYTES;
    TRY(check_limit(" of memory", sandbox_size() - stash_total(), memory / 2));
    if (sandbox_size() > sandbox->size_limit)
        history_measure(&sandbox->history);
    return check_limit("", sandbox_size(), sandbox->size_limit);
}

int sandbox_checkpoint(struct sandbox *sandbox, const struct checkpoint_options *options,
                       struct checkpoint **ret)
{
    if (options->tag)
        TRY(tag_check(options->tag));
    TRY(check_room(sandbox));
    uint64_t before = sandbox_size();
    struct checkpoint *checkpoint = checkpoint_new(options->message);
    checkpoint->files_only = options->files_only;
    int result = capture(sandbox, checkpoint);
    if (result < 0)
        return checkpoint_free(checkpoint), result;
    checkpoint->size = sandbox_growth(before);
    history_add(&sandbox->history, checkpoint);
    if (options->tag)
        history_tag(&sandbox->history, checkpoint, options->tag);
    *ret = checkpoint;
    return 0;
}
