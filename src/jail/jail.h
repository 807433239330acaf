/* A jail is a sandbox's namespaces with their init, as its keeper sees them. The keeper stays
 * outside, and asks init over a socket to start and kill commands. Init reports each child that
 * ends over the same socket. When init dies the kernel kills all else in its pid namespace, so
 * that is how a jail is ended. */
#pragma once

#include <sys/types.h>

#include "base/message.h"
#include "base/resources.h"
#include "jail/cgroup.h"
#include "jail/tag.h"

struct jail_volume {
    const char *path;
    bool is_snapshot; /* these come last */
};

struct jail_spec {
    struct jail_volume volumes[MESSAGE_FDS - 2]; /* the root first */
    size_t count;
    const char *name; /* becomes the domain name, by which a process can tell that it was forked */
    pid_t last_pid;   /* new processes get higher ones */
    const string_list *shared;    /* host directories to show read-only, below the snapshots */
    const string_list *read_only; /* the same, above them */
    const string_list *covered;   /* what is to be hidden of all that is read-only */
    bool shares_system;   /* the host's top-level directories, as its root volume lacks them */
    const char *resolver; /* a file of the host's to show as /etc/resolv.conf */
    const string_list *stand_ins; /* in pairs: a path inside, and the host's file to show there */
    const char *kept;             /* a directory of the host's to show at KEPT_INSIDE, or NULL */
    const char *proxy_files;      /* the same for PROXY_INSIDE, read-only */
    struct limits limits;
    uint64_t file_size_limit;
    bool landlock;
    const char *home;
    unsigned number; /* among this keeper's */
};

struct process_exit {
    pid_t pid;
    int status;
    json_int_t cpu_us, peak_memory; /* with the children that it has waited for */
};

struct jail {
    pid_t init;    /* known once the jail has been entered */
    pid_t starter; /* until then; see starter.h */
    int pidfd, control;
    int root; /* the sandbox's "/" */
    struct cgroup cgroup;
    int landlock;                   /* its rules, or -1 */
    fd_list listeners;              /* see calls.h */
    VEC(struct process_exit) exits; /* children of init, not yet taken by the caller */
};

#define JAIL_NONE ((struct jail){.pidfd = -1, .control = -1, .root = -1, .landlock = -1})

enum { USER_GROUPS_MAX = 64 };

struct user_ids {
    bool is_set;
    uid_t uid;
    gid_t gid, groups[USER_GROUPS_MAX];
    size_t group_count;
};

struct command {
    buffer strings; /* the directory, the arguments, the environment */
    int argument_count, umask;
    struct user_ids user;
    struct resources resources;
    int streams[3];
    uint64_t tag; /* passes to all descendants */
    int terminal; /* 0, or one more than the number of the terminal that replaces the streams */
};

/* Starts from JAIL_NONE. Init makes its network while the caller makes the mounts. Stop the jail
 * even on failure. */
int jail_start(struct jail *jail, const struct jail_spec *spec);
/* Replaces each volume's mount by a handle that shows no mount below it. */
int jail_enter(struct jail *jail, int *mounts, size_t count);
/* Gives it another `name` than its spec had. The caller stays in its UTS namespace. */
int jail_rename(const struct jail *jail, const char *name);
/* Kills every process inside. */
void jail_kill(const struct jail *jail);
/* Kills every process inside and waits for that. */
void jail_stop(struct jail *jail);
/* Closes our handles, and leaves the jail to whoever else has them. */
void jail_forget(struct jail *jail);

/* Returns the pid inside, or 0 with the errno of a program that cannot be run in `exec_error`. */
int jail_spawn(struct jail *jail, const struct command *command, int *exec_error);
/* Kills a command and all its descendants, wherever they went. `pid` is 0 if it has exited. */
int jail_kill_tagged(struct jail *jail, uint64_t tag, pid_t pid);
/* As kill(2) inside. */
int jail_signal(struct jail *jail, pid_t pid, int signal);
/* Spares the agent's process group too. */
int jail_kill_unpinned(struct jail *jail, pid_t agent);
/* Returns once init has reaped its dead children and they are in `exits`. */
int jail_sync(struct jail *jail);
/* Takes one report, when `control` is readable. */
int jail_receive(struct jail *jail);
