/* A sandbox: one live instance and a tree of checkpoints. */
#pragma once

#include "engine/commits.h"
#include "engine/history.h"
#include "engine/instance.h"

struct sandbox {
    char name[SANDBOX_NAME_MAX + 1];
    int siblings, dir; /* the directory of all sandboxes, and its own */
    struct family family;
    struct instance *live;
    struct instance *retired; /* has no process left, and waits to be deleted */
    struct instance *spare;   /* has the files of the head, and has never run a command */
    struct history history;
    struct jobs jobs;
    pid_t last_pid; /* the highest in any checkpoint, which a pinned process must not get */
    uint64_t size_limit;
    /* A checkpoint whose files are still the upper directories of an instance that cannot run. */
    struct {
        struct checkpoint *checkpoint;
        struct stash *stash;
    } sealing;
    struct merge merge;
    char *trouble; /* a failure after the last reply, for the next request */
    struct commits commits;
};

/* With no name, a free one is made from `stem`. Remove the sandbox even on failure. */
int sandbox_claim_name(struct sandbox *sandbox, const char *name, const char *stem);
int sandbox_create(struct sandbox *sandbox, const struct origin *origin);
int sandbox_start_instance(struct sandbox *sandbox, struct file_state *state,
                           struct instance **ret);
/* Ends the processes and frees the name. sandbox_delete then frees the disk. */
int sandbox_remove(struct sandbox *sandbox);
/* A keeper can only exit after this: it closes all descriptors but `keep`. */
void sandbox_delete(struct sandbox *sandbox, int keep);
/* Ends init and all else. The files and checkpoints stay, and a rollback revives the sandbox. */
void sandbox_lose_processes(struct sandbox *sandbox);
/* Work that need not delay a reply, and must come before the next request. */
void sandbox_tidy(struct sandbox *sandbox);

/* Work that may speed up the next request, for while a command runs. */
void sandbox_foresee(struct sandbox *sandbox);

/* The bytes that this keeper's checkpoints hold, in memory and on disk. */
uint64_t sandbox_size(void);
uint64_t sandbox_growth(uint64_t before);
/* Drops the checkpoints that do not lead to the current one, a tagged one or a wanted one. With
 * none wanted, automatic ones stay too. Returns how many it dropped. */
int sandbox_gc(struct sandbox *sandbox, const string_list *wanted);

struct checkpoint_options {
    const char *message, *tag;
    bool files_only;
};
int sandbox_checkpoint(struct sandbox *sandbox, const struct checkpoint_options *options,
                       struct checkpoint **ret);

struct rollback {
    struct checkpoint *target;
    bool discard;
    bool rebuild; /* never rewind */
    /* Results. */
    const struct checkpoint *undo;
    char *warning;
    bool remounted;
    size_t rebuilt;
};
int sandbox_rollback(struct sandbox *sandbox, struct rollback *rollback);

/* Takes one report from a readable listener of the jail. */
void sandbox_serve_call(struct sandbox *sandbox, int listener);

/* These write a list of changes into `dir`. A state is a checkpoint, "base" or "now". */
int sandbox_write_diff(struct sandbox *sandbox, const char *from, const char *to, int dir);
int sandbox_offer_commit(struct sandbox *sandbox, int dir);
int sandbox_transfer(struct sandbox *sandbox, int host_root, const char *host_path,
                     const char *path, bool inward);

/* Makes once what all forks of a checkpoint share. */
int sandbox_prepare_fork(struct sandbox *sandbox, struct checkpoint *checkpoint);
/* In a forked keeper: becomes a new sandbox at that checkpoint. */
int sandbox_become_fork(struct sandbox *sandbox, struct checkpoint *checkpoint);
