#include "base/error.h"
#include "base/text.h"
#include "engine/pause.h"

static int capture(struct sandbox *sandbox, struct checkpoint *checkpoint)
{
    scoped(pause_end) struct pause pause;
    pause_begin(&pause, sandbox);
    int result = checkpoint->files_only ? 0 : pause_save_processes(&pause, checkpoint);
    if (result < 0) {
        auto_free char *why = copy_string(error_text());
        return fail(result, "%s. Stop it, or save the files alone with --files-only", why);
    }
    return pause_save_files(&pause, checkpoint,
                            !pause.failure && !sandbox->live->processes.all.count);
}

int sandbox_checkpoint(struct sandbox *sandbox, const struct checkpoint_options *options,
                       struct checkpoint **ret)
{
    if (options->tag)
        TRY(tag_check(options->tag));
    uint64_t before = sandbox_size();
    if (before > sandbox->size_limit)
        return fail(-EDQUOT,
                    "its checkpoints take %s, which is past its limit of %s; `deltabox gc` drops "
                    "those no longer needed",
                    SIZE_TEXT(before), SIZE_TEXT(sandbox->size_limit));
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
