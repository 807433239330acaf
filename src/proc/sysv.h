/* System V shared memory and semaphores. They belong to no process, and are all made anew at every
 * restore. */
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

int sysv_capture(const struct jail *jail, sysv_list *objects);
/* Processes attach between these two. */
int sysv_restore(const struct jail *jail, const sysv_list *objects);
int sysv_attach(struct process *process, const struct layout *layout);
void sysv_finish(const sysv_list *objects);
void sysv_free(sysv_list *objects);
