/* What can be done to a sandbox. Each operation has a file of its own in this directory. */
#pragma once

#include "engine/sandbox.h"

/* Once it has its name and its policy. Remove it even on failure. */
int sandbox_create(struct sandbox *sandbox, const struct origin *origin);
int sandbox_check_paths(const char *workspace, const char *repository);
/* Ends the processes and frees the name. sandbox_delete then frees the disk. */
int sandbox_remove(struct sandbox *sandbox);
/* A keeper can only exit after this: it closes all descriptors but `keep`. */
void sandbox_delete(struct sandbox *sandbox, int keep);
/* Saves the present durably, and ends the instance. */
int sandbox_stop(struct sandbox *sandbox);
/* Takes up a sandbox that has no keeper, and whose directory is locked. `notice` may get a text for
 * the user. */
int sandbox_resume(struct sandbox *sandbox, char **notice);
/* Readies it for an agent that comes back: brings back the processes that it had when it stopped,
 * if no file has changed since. `notice` may get a text for the user. Returns 1 if any are lost.
 */
int sandbox_revive(struct sandbox *sandbox, char **notice);

struct checkpoint_options {
    const char *message, *tag;
    bool files_only, automatic;
    bool partial; /* what cannot be saved is left out, and named in the checkpoint */
    bool expires; /* it becomes the current one, and is later dropped as automatic ones are */
};
int sandbox_checkpoint(struct sandbox *sandbox, const struct checkpoint_options *options,
                       struct checkpoint **ret);
/* Waits for the memory of the newest checkpoint, and fails if that has lost its processes. */
int sandbox_finish_whole(struct sandbox *sandbox, const struct checkpoint *checkpoint);
/* Makes a checkpoint ready to be read. With no name, takes a whole one with these options. */
int sandbox_open_checkpoint(struct sandbox *sandbox, const char *name,
                            const struct checkpoint_options *options, struct checkpoint **ret);

struct rollback {
    struct checkpoint *target;
    bool discard;
    bool rebuild; /* never rewind */
    bool files_only;
    /* Results. */
    const struct checkpoint *undo;
    json_t *ended;       /* the pid and name of each process that is not brought back */
    struct fates *fates; /* while it lasts, if an agent is to be told */
    bool remounted, has_touched_files;
    size_t rebuilt;
};
int sandbox_rollback(struct sandbox *sandbox, struct rollback *rollback);

/* Makes once what all forks of a checkpoint share. */
int sandbox_prepare_fork(struct sandbox *sandbox, struct checkpoint *checkpoint);
/* In a forked keeper: becomes a new sandbox, which has no instance yet. */
int sandbox_become_fork(struct sandbox *sandbox, const char *name);
/* Drops all that a fork does not inherit. The location and the instance stay the caller's. */
void sandbox_keep_inheritance(struct sandbox *sandbox);
int sandbox_start_at(struct sandbox *sandbox, struct checkpoint *checkpoint);

/* Drops the checkpoints that do not lead to the current one, a tagged one or a wanted one. With
 * none wanted, automatic ones stay too. With `last`, it also drops every ancestor but the last so
 * many up to the current one. Returns how many it dropped. */
int sandbox_gc_drop(struct sandbox *sandbox, const string_list *wanted, size_t last);
/* Then these give back their records and memory, and their files. A child can do the second. */
int sandbox_gc_collect(struct sandbox *sandbox, enum unsharing unsharing);
void sandbox_gc_delete(const struct sandbox *sandbox);
/* After the first of those: what is still stored of dropped ancestors, whose sizes came to
 * `dropped`, counts as the oldest checkpoint's. */
void sandbox_gc_recount(struct sandbox *sandbox, uint64_t dropped);

/* For a sandbox of an image. It is long work, for a child. */
int sandbox_commit_image(const struct sandbox *sandbox, const struct checkpoint *checkpoint,
                         const char *name);

/* These two are in engine/archive. */
int sandbox_export(const struct sandbox *sandbox, struct checkpoint *checkpoint,
                   struct checkpoint *since, int fd);
/* Reads what follows an archive's label. With `since` the sandbox is a fork that has that, and else
 * it is empty and gets its name. */
int sandbox_import(struct sandbox *sandbox, const char *name, struct checkpoint *since, int fd,
                   struct checkpoint **ret);
