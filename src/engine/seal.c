#include "engine/seal.h"

#include "base/io.h"
#include "engine/restore.h"
#include "fs/evict.h"
#include "store/reserve.h"

static void note_moving(struct sandbox *sandbox, const struct checkpoint *checkpoint,
                        const struct stash *stash)
{
    memcpy(sandbox->ledger.sealing, stash->name, sizeof stash->name);
    sandbox_note_target(sandbox, checkpoint);
}

int moving_begin(struct sandbox *sandbox, const struct checkpoint *checkpoint, struct stash **stash)
{
    TRY(stash_create(sandbox->family.dir, stash));
    TRY(stash_link_mark(*stash, SEALING_LINK));
    note_moving(sandbox, checkpoint, *stash);
    return 0;
}

void moving_end(struct sandbox *sandbox, const struct checkpoint *target)
{
    *sandbox->ledger.sealing = 0;
    sandbox_note_target(sandbox, target);
    unlinkat(sandbox->dir, SEALING_LINK, 0);
}

void moving_recover(const struct sandbox *sandbox, const struct ledger *ledger)
{
    auto_fd int stash = open_dir(sandbox->family.dir, ledger->sealing);
    auto_fd int uppers =
        open_dir(sandbox->dir, SHORT_TEXT(INSTANCE_PREFIX "%u/" FILES_UPPERS, ledger->instance));
    uppers_move_back(stash, uppers);
    eviction_recover(stash, ledger->sealing, uppers);
}

static void release(struct sandbox *sandbox)
{
    sandbox->sealing.checkpoint = NULL;
    stash_release(&sandbox->sealing.stash);
    file_state_release(&sandbox->sealing.before);
}

int seal_begin(struct sandbox *sandbox, struct checkpoint *checkpoint)
{
    struct files *files = &sandbox->live->files;
    int result = moving_begin(sandbox, checkpoint, &sandbox->sealing.stash);
    if (result < 0)
        return release(sandbox), result;
    sandbox->sealing.checkpoint = checkpoint;
    file_state_assign(&sandbox->sealing.before, &files->now);
    TRY(files_seal(files, sandbox->sealing.stash, &checkpoint->files));
    /* history_measure counts it. */
    checkpoint->unmeasured = stash_hold(sandbox->sealing.stash);
    return 0;
}

void seal_undo(struct sandbox *sandbox)
{
    struct checkpoint *checkpoint = sandbox->sealing.checkpoint;
    struct files *files = &sandbox->live->files;
    if (!checkpoint)
        return;
    note_moving(sandbox, checkpoint, sandbox->sealing.stash);
    uppers_move_back(sandbox->sealing.stash->dir, files->uppers);
    file_state_assign(&files->now, &sandbox->sealing.before);
    files_suspect_all(files);
    stash_release(&checkpoint->unmeasured);
    file_state_release(&checkpoint->files);
    moving_end(sandbox, NULL);
    release(sandbox);
}

static int mount_on(struct sandbox *sandbox, struct checkpoint *checkpoint)
{
    reserve_release_if_full(sandbox->dir);
    return replace_instance(sandbox, checkpoint);
}

void seal_finish(struct sandbox *sandbox)
{
    struct checkpoint *checkpoint = sandbox->sealing.checkpoint;
    if (!checkpoint)
        return;
    release(sandbox);
    if (!sandbox->retired && mount_on(sandbox, checkpoint) < 0) {
        sandbox_lose_processes(sandbox);
        sandbox->sealing.lacks_mount = true;
        memcpy(sandbox->ledger.floor, checkpoint->id, sizeof checkpoint->id);
    }
    moving_end(sandbox, NULL);
}

int seal_mount_again(struct sandbox *sandbox)
{
    if (!sandbox->sealing.lacks_mount)
        return 0;
    int result = mount_on(sandbox, sandbox->history.head);
    if (result < 0)
        return fail_context(result, "its files are safe in checkpoint %s, but cannot be mounted",
                            sandbox->history.head->id);
    sandbox_tidy(sandbox);
    return 0;
}
