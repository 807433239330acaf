/* What /proc/PID/status and /proc/PID/stat say about a process. Ids are those seen inside. */
#pragma once

#include <linux/prctl.h>
#include <sys/types.h>

#include "base/scope.h"

enum { GROUPS_MAX = 64 };

struct credentials {
    uid_t uids[4]; /* real, effective, saved, filesystem */
    gid_t gids[4];
    gid_t groups[GROUPS_MAX];
    uint64_t group_count;
    uint64_t inheritable, permitted, effective, bounding, ambient;
};

struct status {
    char name[64];
    char state;
    pid_t parent; /* as seen by the /proc that was read */
    pid_t pid, session, process_group;
    unsigned threads, umask, seccomp_filters;
    bool no_new_privs;
    uint64_t resident_kilobytes; /* of anonymous memory */
    uint64_t ignored, caught;
    struct credentials credentials;
};

int status_read(int status_fd, struct status *status);

/* Whether one of its threads sleeps, with no signal pending and no tracer. */
bool status_is_quiet(int proc_dir, pid_t host_id);

/* What exec fixes about an address space. */
struct exec_facts {
    struct prctl_mm_map map;
    uint64_t auxv[64];
};

/* The CPU on which one of its threads last ran. */
int status_last_cpu(int proc_dir, pid_t host_id);
/* With that of the children that it has waited for. */
int64_t status_cpu_us(int proc_dir);
/* The device of its controlling terminal, or 0. */
int status_terminal(int proc_dir);
int exec_facts_read(int proc_dir, struct exec_facts *facts, int *exit_signal);
