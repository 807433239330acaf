/* The live processes of a sandbox. A record, with its open handles, lasts from freeze to freeze. */
#pragma once

#include "base/index.h"
#include "jail/jail.h"
#include "proc/memory/aio.h"
#include "proc/memory/memory.h"
#include "proc/ptrace/status.h"
#include "proc/usage.h"

/* What a process was like when it was last let go; see sleep/sleepers.h. */
struct rest {
    uint64_t capture;  /* that of its image, or 0 */
    int64_t since;     /* monotonic */
    int64_t run_time;  /* its CPU time when it was last proven unmoved, or 0 */
    uint64_t commands; /* as its `struct processes` had it; UINT64_MAX beside pinned processes */
};

struct process {
    pid_t host;
    pid_t parent; /* inside; 1 for a child of init */
    int dir, pidfd, status_fd, children, fd_dir, fdinfo_dir;
    struct status status;
    struct memory memory;
    /* Names an address space from its exec on, until a setting changes that a rewind cannot undo. A
     * rebuilt process takes that of its checkpoint. */
    uint64_t generation;
    struct rest rest;
    struct exec_facts exec;
    int exit_signal;
    VEC(struct task) tasks; /* the leader first */
    bool exposed;           /* made dumpable by us, until it runs again */
    bool is_inspected;      /* its layout has been read since it was stopped */
    bool has_own_filter;    /* in some thread */
    bool may_lock_future;   /* mlockall may be in force */
    bool pinned, of_agent, seen;
    struct error refusal; /* why it cannot be saved; see refuse.h */
    bool may_adopt;       /* during a freeze: it is not known to be without descendants */
};

typedef VEC(struct process *) process_list;

struct processes {
    struct jail *jail;
    struct store *store;
    process_list all;        /* while frozen, parents come before their children */
    process_list pinned;     /* frozen with the rest, and never saved */
    process_list refused;    /* see refuse.h; some of them may be running */
    process_list asleep;     /* during a pause: not frozen; see sleep/sleepers.h */
    uint64_t commands;       /* how many have been started */
    bool shares_with_pinned; /* a description that is more than a position */
    bool has_pins;           /* a pinned command has been started */
    bool has_unreaped;       /* a freeze met a dead child of init, whose pid may still be taken */
    pid_t agent;             /* inside, or 0 */
    struct watched *watched;
    struct usage usage;
    aio_counts aio;
    struct index linked;           /* rootless: the inodes that were given another name */
    const struct locator *locator; /* during a restore */
    int init_children;
    unsigned seccomp_filters; /* how many every process has */
};

static inline bool process_is_zombie(const struct process *process)
{
    return process->status.state == 'Z';
}

/* Of those that a checkpoint saves. */
static inline size_t processes_count(const struct processes *processes)
{
    return processes->all.count + processes->asleep.count;
}

int processes_start(struct processes *processes, struct jail *jail, struct store *store);
/* Drops the records of running processes. A rollback then rebuilds them. */
void processes_forget(struct processes *processes);
void processes_release(struct processes *processes);
struct process *processes_find(const struct processes *processes, pid_t pid);
bool processes_is_asleep(const struct processes *processes, pid_t pid);

int process_open(struct store *store, pid_t host_pid, struct process **ret);
/* The keeper itself, for the sake of its descriptors. */
int process_self(struct process **ret);
void process_free(struct process *process);
/* Says that it is now as the image with this `capture` has it. */
void process_note_rest(const struct processes *processes, struct process *process,
                       uint64_t capture);
/* `likely` is an index to try first. NULL if it has no thread with that id inside. */
struct task *process_task(const struct process *process, pid_t id, size_t likely);
int process_read_layout(struct process *process);
/* Reads the layout, and starts a new generation if the process has called exec. */
int process_inspect(const struct processes *processes, struct process *process);
/* Continues the calls that the freeze cut short; see interrupted.h. */
void process_mend_calls(const struct processes *processes, struct process *process);
/* Lets its tasks run. */
void process_thaw(const struct processes *processes, struct process *process);
/* Our calls inside could make a filter of its own kill the process. */
int process_check_callable(const struct processes *processes, const struct process *process);
int process_attach(struct process *process);
/* Runs a plan whose failure changes nothing for the caller. */
void process_try_plan(const struct processes *processes, struct process *process,
                      struct plan *plan);
/* What a wait for a zombie or a stopped job would give, and 0 for a stop that has been waited for.
 * Its parent is asked, since /proc shows 0 to a rootless keeper for one that was not dumpable. */
int process_wait_status(const struct processes *processes, const struct process *child,
                        int *wait_status);
/* The status of one thread. */
int process_task_status(const struct process *process, pid_t host_id, struct status *status);

/* These put the pid and the name before the current error, if `code` is one. */
int fail_in_process(const struct process *process, int code);
int fail_in_pid(pid_t pid, const char *name, int code);
/* The pid that the last of those named, or 0. It is given once. */
pid_t process_take_failed_pid(void);
