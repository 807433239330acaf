/* One running copy of a sandbox: its mounts, its namespaces and its processes. */
#pragma once

#include "fs/mount/files.h"
#include "proc/process.h"

#define INSTANCE_PREFIX "live-"

struct instance {
    unsigned number;
    uint64_t serial;            /* tells it from those of other keepers too */
    char name[16];              /* of its directory, in the sandbox's */
    pid_t last_pid;             /* that it was started with */
    uint64_t hits[CONTROLLERS]; /* that are on record */
    struct files files;
    struct jail jail;
    struct processes processes;
};

/* Starts one that has the given files and no process but init. It adds the volumes to `spec`. */
int instance_start(const struct volume_set *volumes, struct jail_spec spec, int sandbox_dir,
                   struct file_state *state, struct instance **ret);
/* Puts its files, which are paused, into a new jail. The last one has been stopped. */
int instance_restart(struct instance *instance, struct jail_spec spec);
/* Whether every volume is still mounted at its path. */
bool instance_is_whole(const struct instance *instance);
/* Kills the processes, unmounts and deletes. */
void instance_destroy(struct instance *instance, int sandbox_dir);
/* For a forked keeper: lets go of the parent's instance without touching it. */
void instance_forget(struct instance *instance);
/* Takes away the mounts that a killed keeper left in its instances' directories. */
void instances_clear_mounts(int sandbox_dir);
/* Moves back each volume whose mount point the host has renamed. */
int instance_follow_host(const struct instance *instance);
