#include "engine/live/seal.h"

#include "base/io.h"
#include "fs/mount/evict.h"

static void note_moving(struct sandbox *sandbox, const struct checkpoint *checkpoint,
                        const struct blob_dir *blob_dir)
{
    memcpy(sandbox->saver.recorder.record.sealing, blob_dir->name, sizeof blob_dir->name);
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
    *sandbox->saver.recorder.record.sealing = 0;
    sandbox_note_target(sandbox, target);
    unlinkat(sandbox->location.dir, SEALING_LINK, 0);
}

void moving_recover(const struct sandbox *sandbox, const struct resume_record *record)
{
    auto_fd int blob_dir = open_dir(sandbox->volumes.dir, record->sealing);
    auto_fd int uppers = open_dir(sandbox->location.dir,
                                  SHORT_TEXT(INSTANCE_PREFIX "%u/" FILES_UPPERS, record->instance));
    uppers_move_back(blob_dir, uppers);
    eviction_recover(blob_dir, record->sealing, uppers);
}

void seal_release(struct seal *seal)
{
    seal->checkpoint = NULL;
    blob_dir_release(&seal->blob_dir);
    file_state_release(&seal->before);
}

int seal_begin(struct sandbox *sandbox, struct checkpoint *checkpoint)
{
    struct files *files = &sandbox->live->files;
    int result = moving_begin(sandbox, checkpoint, &sandbox->deferred.seal.blob_dir);
    if (result < 0)
        return seal_release(&sandbox->deferred.seal), result;
    sandbox->deferred.seal.checkpoint = checkpoint;
    file_state_assign(&sandbox->deferred.seal.before, &files->now);
    TRY(files_seal(files, sandbox->deferred.seal.blob_dir, &checkpoint->files));
    /* history_measure counts it. */
    checkpoint->unmeasured = blob_dir_hold(sandbox->deferred.seal.blob_dir);
    return 0;
}

void seal_undo(struct sandbox *sandbox)
{
    struct checkpoint *checkpoint = sandbox->deferred.seal.checkpoint;
    struct files *files = &sandbox->live->files;
    if (!checkpoint)
        return;
    note_moving(sandbox, checkpoint, sandbox->deferred.seal.blob_dir);
    uppers_move_back(sandbox->deferred.seal.blob_dir->dir, files->uppers);
    file_state_assign(&files->now, &sandbox->deferred.seal.before);
    files_suspect_all(files);
    blob_dir_release(&checkpoint->unmeasured);
    file_state_release(&checkpoint->files);
    moving_end(sandbox, NULL);
    seal_release(&sandbox->deferred.seal);
}
