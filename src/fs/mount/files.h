/* DeltaFS: the mounted volumes of one live sandbox. Nothing may write to them during a capture or
 * a rewind. */
#pragma once

#include "base/index.h"
#include "fs/mount/overlay.h"
#include "fs/track/watch.h"

#define FILES_UPPERS "upper"

struct files {
    const struct volume_set *volumes;
    int uppers;
    bool is_resumed, was_paused;
    int mounts[VOLUME_MAX], anchors[VOLUME_MAX];
    struct inner_mounts inner[VOLUME_MAX];
    struct file_state lower;       /* what the lower directories show */
    VEC(struct blob_dir *) lowers; /* those directories, which a merge takes out of `lower` */
    struct file_state now;         /* true but for what the watcher has marked */
    struct watch watch;
    struct index merged; /* see refresh.h: for each such directory, the host's inode plus one */
    int64_t refresh_at;
};

/* Mounts a state anew, with its upper directories in `dir`. If they are there already, what
 * they hold shows on top of it. Release `files` even on failure. */
int files_mount(struct files *files, const struct volume_set *volumes, int dir,
                struct file_state *state);
/* To be called once, when `mounts` are the volumes alone, without mounts below them. */
int files_start(struct files *files);
/* Takes that back, for files that nothing has changed. `mounts` can then go into another jail. */
void files_pause(struct files *files);
void files_release(struct files *files);
/* Sets a nested volume's entry in `mounts`. Its directory is no mount point, and can be replaced.
 */
void files_reopen_nested(struct files *files, size_t volume);

/* Names a file, by its path inside, that is open or mapped for writing. */
void files_suspect(struct files *files, const char *path);
void files_suspect_all(struct files *files);
/* An O_PATH handle on what the upper directory has at a path within a volume. */
int files_find_upper(const struct files *files, size_t volume, const char *path);
/* Copies a file up if the sandbox or its snapshot has it, so that all who open it share it.
 * Returns whether it did; it leaves a large one alone. */
bool files_copy_up(struct files *files, const char *path);

int files_capture(struct files *files, struct file_state *state);
/* Captures by making the upper directories layers in `blob_dir`, which copies no content.
 * After that the mounts must not be written to. */
int files_seal(struct files *files, struct blob_dir *blob_dir, struct file_state *state);
/* Takes back the upper directories that a seal has moved into a blob directory. */
void uppers_move_back(int blob_dir, int uppers);
/* Returns 1 if some name now leads to another inode or to none, else 0. Gives up half-way with
 * -E2BIG past a `budget` that is not 0. */
int files_rewind(struct files *files, const struct file_state *state, uint64_t budget);
