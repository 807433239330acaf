/* A sandbox: one live instance and a tree of checkpoints. */
#pragma once

#include "engine/compare/commits.h"
#include "engine/history/history.h"
#include "engine/jobs/agent.h"
#include "engine/live/instance.h"
#include "engine/persist/resume_record.h"
#include "engine/persist/saver.h"
#include "engine/policy/disk_limit.h"
#include "engine/policy/refusals.h"
#include "net/gateway.h"
#include "proc/memory/holder.h"
#include "store/store.h"

struct sandbox {
    char name[SANDBOX_NAME_MAX + 1];
    int siblings, dir; /* the directory of all sandboxes, and its own */
    struct store *store;
    json_t *policy;
    struct gateway gateway;
    struct refusals refusals;
    struct disk_watch disk;
    struct volume_set volumes;
    struct instance *live;
    struct instance *retired; /* has no process left, and waits to be deleted */
    struct instance *spare;   /* has the files of the head, and has never run a command */
    struct history history;
    struct jobs jobs;
    pid_t last_pid; /* the highest in any checkpoint, which a pinned process must not get */
    uint64_t size_limit;
    /* A checkpoint that has taken the upper directories of an instance; see seal.h. */
    struct {
        struct checkpoint *checkpoint;
        struct blob_dir *blob_dir;
        struct file_state before;
        bool lacks_mount; /* the live instance is still that one */
    } sealing;
    /* A checkpoint whose memory is still being saved. */
    struct checkpoint *draining;
    holder_list holders;
    struct saver saver;
    struct resume_record record;
    int record_fd;
    bool is_fork;
    unsigned instances;             /* started so far */
    char stopped_at[ID_LENGTH + 1]; /* in the manifest of one that was stopped: where it was then */
    struct merge merge;
    char *trouble; /* a failure after the last reply, for the next request */
    struct commits commits;
    struct agent agent;
};

/* Once it has its directory. */
void sandbox_start_store(struct sandbox *sandbox);
/* With no name, a free one is made from `stem`. Remove the sandbox even on failure. */
int sandbox_claim_name(struct sandbox *sandbox, const char *name, const char *stem);
int sandbox_create(struct sandbox *sandbox, const struct origin *origin);
int sandbox_check_paths(const char *workspace, const char *repository);
/* Once it has its first instance, which was mounted at `lower` or else at the start. */
int sandbox_begin_record(struct sandbox *sandbox, const struct checkpoint *lower);
/* Records that the live instance is new. */
void sandbox_note_instance(struct sandbox *sandbox, const struct checkpoint *lower);
/* Records the head, and the checkpoint that the files are on their way to, or NULL. */
void sandbox_note_target(struct sandbox *sandbox, const struct checkpoint *target);
/* Takes up a sandbox that has no keeper, and whose directory is locked. `notice` may get a text for
 * the user. */
int sandbox_resume(struct sandbox *sandbox, char **notice);
/* Saves the present durably, and ends the instance. */
int sandbox_stop(struct sandbox *sandbox);
/* Saves up to `most` pages that holders keep. */
void sandbox_drain(struct sandbox *sandbox, size_t most);
/* Keeps the current error for the next request. */
void sandbox_note_trouble(struct sandbox *sandbox);
/* Before a process starts: shows what the host has done to home. */
void sandbox_follow_home(struct sandbox *sandbox);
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

/* The bytes of the checkpoints that are in memory, with their blob directories. */
uint64_t sandbox_size(const struct store *store);
uint64_t sandbox_growth(const struct store *store, uint64_t before);
/* The same for a new checkpoint, without the blob directory that it has yet to measure. */
uint64_t sandbox_growth_by(const struct store *store, const struct checkpoint *checkpoint,
                           uint64_t before);
/* Drops the checkpoints that do not lead to the current one, a tagged one or a wanted one. With
 * none wanted, automatic ones stay too. Returns how many it dropped. */
int sandbox_gc(struct sandbox *sandbox, const string_list *wanted);

struct checkpoint_options {
    const char *message, *tag;
    bool files_only, automatic;
    bool partial; /* what cannot be saved is left out, and named in the checkpoint */
};
int sandbox_checkpoint(struct sandbox *sandbox, const struct checkpoint_options *options,
                       struct checkpoint **ret);

struct rollback {
    struct checkpoint *target;
    bool discard;
    bool rebuild; /* never rewind */
    bool files_only;
    /* Results. */
    const struct checkpoint *undo;
    json_t *ended; /* the pid and name of each process that is not brought back */
    bool remounted, has_touched_files;
    size_t rebuilt;
};
int sandbox_rollback(struct sandbox *sandbox, struct rollback *rollback);

/* Takes one report from a readable listener of the jail. */
void sandbox_serve_call(struct sandbox *sandbox, int listener);

int sandbox_transfer(struct sandbox *sandbox, int host_root, const char *host_path,
                     const char *path, bool inward);

/* Makes once what all forks of a checkpoint share. */
int sandbox_prepare_fork(struct sandbox *sandbox, struct checkpoint *checkpoint);
/* In a forked keeper: becomes a new sandbox, which has no instance yet. */
int sandbox_become_fork(struct sandbox *sandbox, const char *name);
int sandbox_start_at(struct sandbox *sandbox, struct checkpoint *checkpoint);

int sandbox_export(const struct sandbox *sandbox, struct checkpoint *checkpoint,
                   struct checkpoint *since, int fd);
/* Reads what follows an archive's label. With `since` the sandbox is a fork that has that, and else
 * it is empty and gets its name. */
int sandbox_import(struct sandbox *sandbox, const char *name, struct checkpoint *since, int fd,
                   struct checkpoint **ret);
