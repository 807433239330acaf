/* A sandbox: one live instance and a tree of checkpoints. */
#pragma once

#include "engine/history.h"
#include "engine/instance.h"

struct sandbox {
    char name[SANDBOX_NAME_MAX + 1];
    int siblings, dir; /* the directory of all sandboxes, and its own */
    struct family family;
    struct instance *live;
    struct instance *retired; /* has no process left, and waits to be deleted */
    struct history history;
    struct jobs jobs;
};

/* With no name, a free one is made from `stem`. Remove the sandbox even on failure. */
int sandbox_claim_name(struct sandbox *sandbox, const char *name, const char *stem);
int sandbox_create(struct sandbox *sandbox, const char *workspace, const char *home);
/* Ends the processes and frees the name. sandbox_delete then frees the disk. */
int sandbox_remove(struct sandbox *sandbox);
void sandbox_delete(struct sandbox *sandbox);
/* Ends init and all else. The files and checkpoints stay, and a rollback revives the sandbox. */
void sandbox_lose_processes(struct sandbox *sandbox);
/* Work that need not delay a reply. */
void sandbox_tidy(struct sandbox *sandbox);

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

/* Makes once what all forks of a checkpoint share. */
int sandbox_prepare_fork(struct sandbox *sandbox, struct checkpoint *checkpoint);
/* In a forked keeper: becomes a new sandbox at that checkpoint. */
int sandbox_become_fork(struct sandbox *sandbox, struct checkpoint *checkpoint);
