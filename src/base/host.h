/* What the daemon learns once about the user that it serves. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

struct host {
    bool privileged; /* real root; otherwise uid 0 of a user namespace that maps one user */
    uid_t uid;       /* the user's own ids, which a sandbox sees */
    gid_t gid;
    unsigned spare_ids; /* rootless: the subordinate ids that follow 0 in our user namespace */
    bool root_inside;   /* this keeper's sandbox has an image, so its user is root whoever we are */
    bool allows_setuid; /* its processes may gain privileges inside, by the policy's "setuid" */
    const char *store;
    uint64_t memory; /* of the machine */
    /* Changes when the store's page cache may have been lost: with a boot, or a disk attached anew.
     */
    char epoch[80];
    char boot[40];  /* its id, or "" */
    int open_files; /* the limit */
};

extern struct host host;

/* Gives this process the capabilities and the mount namespace from which sandboxes are made.
 * Rootless, it runs the program again with `argv`, and returns when that calls it in turn. */
int host_enter(const char *store, char *const argv[]);
/* A directory of the store. `how` is open_dir or make_dir. */
int host_open_in_store(const char *name, int (*how)(int dir, const char *name));
/* Whether the processes of this keeper's sandbox can change user. */
static inline bool host_has_all_ids(void)
{
    return host.privileged || (host.root_inside && host.spare_ids);
}

/* Maps the ids of a sandbox's user namespace, a child of ours. */
int host_map_ids(pid_t pid);
/* Anonymous and shared, of the whole machine. UINT64_MAX if it is not known. */
uint64_t host_memory_of_processes(void);
/* Fails if a copy of this size would have the kernel kill for memory, most likely a keeper. */
int host_check_room(uint64_t bytes);
