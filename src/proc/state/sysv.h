/* System V shared memory, semaphores and message queues. They belong to no process. A restore
 * rewinds each segment that is still as it was made, and makes all else anew. */
#pragma once

#include <sys/sem.h>
#include <sys/shm.h>

#include "proc/process.h"

struct sysv_object {
    int id;
    bool is_memory;
    struct ipc_perm permissions;
    size_t size; /* bytes, or semaphores */
    struct pages *content;
    unsigned short *values;
};
typedef VEC(struct sysv_object) sysv_list;

struct sysv_queue {
    int id;
    struct ipc_perm permissions;
    uint64_t room;
    buffer messages;
};

struct sysv_undo {
    pid_t pid;
    int set;
    unsigned number;
    int amount;
};

struct sysv {
    sysv_list objects;
    VEC(struct sysv_queue) queues;
    VEC(struct sysv_undo) undos;
};

/* Moves the keeper, which has no use for another, into the sandbox's IPC namespace. */
int ipc_enter(const struct jail *jail);
/* The processes have the stub. `earlier` is the last checkpoint's, or NULL. */
int sysv_capture(const struct processes *processes, const struct sysv *earlier, struct sysv *sysv);
/* Whether each segment that a live process has attached can stay. Any other would keep its id from
 * the one that is made anew. */
bool sysv_can_rewind(const struct jail *jail, const struct layout *layout, const struct sysv *sysv);
/* Processes attach between these two. */
int sysv_restore(const struct processes *processes, const struct sysv *sysv);
int sysv_attach(struct process *process, const struct layout *layout, const struct sysv *sysv);
void sysv_finish(const struct sysv *sysv);
void sysv_free(struct sysv *sysv);
