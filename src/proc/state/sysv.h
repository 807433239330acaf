/* System V shared memory, semaphores and message queues. They belong to no process, and are all
 * made anew at every restore. */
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
/* The processes have the stub. */
int sysv_capture(const struct processes *processes, struct sysv *sysv);
/* Processes attach between these two. */
int sysv_restore(const struct jail *jail, const struct sysv *sysv);
int sysv_attach(struct process *process, const struct layout *layout, const struct sysv *sysv);
void sysv_finish(const struct sysv *sysv);
void sysv_free(struct sysv *sysv);
