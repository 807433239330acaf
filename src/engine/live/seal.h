/* Some captures move files out of the upper directories and into a blob directory, instead of
 * copying them: a seal moves all, and an eviction some directories. Until the checkpoint is in the
 * journal that blob directory has the only copy, so the resume record names it, and a keeper that
 * resumes moves them back. */
#pragma once

#include "engine/sandbox.h"

/* Makes such a blob directory for a checkpoint, and names it in the resume record. */
int moving_begin(struct sandbox *sandbox, const struct checkpoint *checkpoint,
                 struct blob_dir **blob_dir);
/* Once the files are in the journal, or back in their place. See sandbox_note_target. */
void moving_end(struct sandbox *sandbox, const struct checkpoint *target);
/* For a keeper that resumes without that checkpoint. */
void moving_recover(const struct sandbox *sandbox, const struct resume_record *record);

/* Makes the upper directories the checkpoint's layers. The instance must not run a process again,
 * unless the seal is undone. */
int seal_begin(struct sandbox *sandbox, struct checkpoint *checkpoint);
/* For a checkpoint that is not in the journal. Does nothing if no seal is begun. */
void seal_undo(struct sandbox *sandbox);
/* Makes it final; see sandbox_settle. */
void seal_release(struct seal *seal);
