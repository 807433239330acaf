/* DeltaFS: the mounted volumes of one live sandbox. Nothing may write to them during a capture or
 * a rewind. */
#pragma once

#include "fs/family.h"
#include "fs/watch.h"

struct files {
    const struct family *family;
    int uppers;
    int mounts[VOLUME_MAX], anchors[VOLUME_MAX];
    struct file_state floor; /* what the lower directories show */
    struct file_state now;   /* true but for what the watcher has marked */
    struct watch watch;
};

/* Mounts a state anew, with its upper directories in `dir`. Release `files` even on failure. */
int files_mount(struct files *files, const struct family *family, int dir, const char *id,
                const struct file_state *state);
/* To be called once, when `mounts` are the volumes alone, without mounts below them. */
int files_start(struct files *files);
void files_release(struct files *files);

/* Names a file, by its path inside, that is open or mapped for writing. */
void files_suspect(struct files *files, const char *path);
void files_suspect_all(struct files *files);
int files_capture(struct files *files, struct file_state *state);
/* Returns 1 if some name now leads to another inode or to none, else 0. */
int files_rewind(struct files *files, const struct file_state *state);
