#include "engine/live/seal.h"

#include "base/io.h"
#include "engine/live/restore.h"
#include "fs/mount/evict.h"
#include "store/reserve.h"

static void note_moving(struct sandbox *sandbox, const struct checkpoint *checkpoint,
                        const struct blob_dir *blob_dir)
{
    memcpy(sandbox->record.sealing, blob_dir->name, sizeof blob_dir->name);
    sandbox_note_target(sandbox, checkpoint);
}

int moving_begin(struct sandbox *sandbox, const struct checkpoint *checkpoint,
                 struct blob_dir **blob_dir)
{
    TRY(blob_dir_create(sandbox->store, blob_dir));
    TRY(blob_dir_link_mark(*blob_dir, SEALING_LINK));
    note_moving(sandbox, checkpoint, *blob_dir);
    return 0;
}

void moving_end(struct sandbox *sandbox, const struct checkpoint *target)
{
    *sandbox->record.sealing = 0;
    sandbox_note_target(sandbox, target);
    unlinkat(sandbox->dir, SEALING_LINK, 0);
}

void moving_recover(const struct sandbox *sandbox, const struct resume_record *record)
{
    auto_fd int blob_dir = open_dir(sandbox->volumes.dir, record->sealing);
    auto_fd int uppers =
        open_dir(sandbox->dir, SHORT_TEXT(INSTANCE_PREFIX "%u/" FILES_UPPERS, record->instance));
    uppers_move_back(blob_dir, uppers);
    eviction_recover(blob_dir, record->sealing, uppers);
}

static void release(struct sandbox *sandbox)
{
    sandbox->sealing.checkpoint = NULL;
    blob_dir_release(&sandbox->sealing.blob_dir);
    file_state_release(&sandbox->sealing.before);
}

int seal_begin(struct sandbox *sandbox, struct checkpoint *checkpoint)
{
    struct files *files = &sandbox->live->files;
    int result = moving_begin(sandbox, checkpoint, &sandbox->sealing.blob_dir);
    if (result < 0)
        return release(sandbox), result;
    sandbox->sealing.checkpoint = checkpoint;
    file_state_assign(&sandbox->sealing.before, &files->now);
    TRY(files_seal(files, sandbox->sealing.blob_dir, &checkpoint->files));
    /* history_measure counts it. */
    checkpoint->unmeasured = blob_dir_hold(sandbox->sealing.blob_dir);
    return 0;
}

void seal_undo(struct sandbox *sandbox)
{
    struct checkpoint *checkpoint = sandbox->sealing.checkpoint;
    struct files *files = &sandbox->live->files;
    if (!checkpoint)
        return;
    note_moving(sandbox, checkpoint, sandbox->sealing.blob_dir);
    uppers_move_back(sandbox->sealing.blob_dir->dir, files->uppers);
    file_state_assign(&files->now, &sandbox->sealing.before);
    files_suspect_all(files);
    blob_dir_release(&checkpoint->unmeasured);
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
        memcpy(sandbox->record.lower, checkpoint->id, sizeof checkpoint->id);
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
