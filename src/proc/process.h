/* The live processes of a sandbox. A record, with its open handles, lasts from freeze to freeze. */
#pragma once

#include "jail/jail.h"
#include "proc/memory.h"
#include "proc/status.h"

struct process {
    pid_t host;
    pid_t parent; /* inside; 1 for a child of init */
    int dir, pidfd, status_fd, children, fd_dir, fdinfo_dir;
    struct status status;
    struct memory memory;
    /* Names an address space from its exec on. A rebuilt process takes that of its checkpoint. */
    uint64_t lineage;
    struct exec_facts exec;
    VEC(struct task) tasks; /* the leader first */
    bool exposed;           /* made dumpable by us, until it runs again */
    bool pinned, of_agent, seen;
    bool may_adopt; /* during a freeze: it is not known to be without descendants */
};

typedef VEC(struct process *) process_list;

struct processes {
    struct jail *jail;
    process_list all;    /* while frozen, parents come before their children */
    process_list pinned; /* frozen with the rest, and never saved */
    bool has_pins;       /* a pinned command has been started */
    pid_t agent;         /* inside, or 0 */
    struct watched *watched;
    int init_children;
    unsigned seccomp_filters; /* how many every process has */
};

static inline bool process_is_zombie(const struct process *process)
{
    return process->status.state == 'Z';
}

int processes_start(struct processes *processes, struct jail *jail);
/* Drops the records of running processes. A rollback then rebuilds them. */
void processes_forget(struct processes *processes);
void processes_release(struct processes *processes);
struct process *processes_find(const struct processes *processes, pid_t pid);

int process_open(pid_t host_pid, struct process **ret);
/* The keeper itself, for the sake of its descriptors. */
int process_self(struct process **ret);
void process_free(struct process *process);
/* Reads the layout, and starts a new lineage if the process has called exec. */
int process_inspect(const struct processes *processes, struct process *process);
/* Makes each transfer that the freeze cut short go on to its end. */
int process_mend_transfers(const struct processes *processes, struct process *process);
/* Lets its tasks run. */
void process_thaw(struct process *process);
/* Our calls inside could make a filter of its own kill the process. */
int process_check_callable(const struct processes *processes, const struct process *process);
int process_attach(struct process *process);
/* What a wait for a zombie would give. Its parent is asked, since /proc shows 0 to a rootless
 * keeper for one that was not dumpable. */
int process_zombie_status(const struct processes *processes, const struct process *zombie,
                          int *wait_status);
/* Puts the process's pid and name before the current error. */
int process_blame(const struct process *process, int code);
