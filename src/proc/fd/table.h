/* The descriptors of a set of processes, on the kernel's own three levels.
 *
 * A slot is a descriptor's number in one process. It leads to a description, which is an open
 * file description: dup and fork share one, with its position and flags. Several descriptions
 * can lead to one channel, such as a pipe. A restore gives back the same sharing on each level.
 * What lies behind a description is the business of its kind; kinds.h lists those. */
#pragma once

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>

#include "base/pipe.h"
#include "proc/fd/kinds.h"
#include "proc/memory/shared.h"
#include "proc/process.h"

/* A pipe between a command and the keeper's clients. It outlives the processes that hold it, and
 * its content is the keeper's business. */
struct stream {
    uint64_t id;
    ino_t inode;
    int fd;
    int *terminal; /* for the input of a command that has one: where its master is kept */
};
typedef VEC(struct stream) stream_list;

/* What several descriptions can lead to: a pipe, a FIFO or a file with no name. */
struct channel {
    dev_t device;
    ino_t inode;
    uint64_t stream; /* 0 unless it is one */
    struct pipe_state state;
    /* Of a file with no name. */
    char *path;
    struct pages *content;
    uint64_t size, read_start, read_end;
    mode_t mode;
    int seals;
    struct timespec modified;
    uid_t user;
    gid_t group;
    char *other_name; /* by which it lives on, so that it has no content of its own here */
    bool is_program;  /* of a live process */
    bool is_whole;    /* it was read through a descriptor, and not just where it is mapped */
};

/* A mapping of a file with no name. One of size 0 is a deleted working directory, or if it is
 * executable the deleted program. */
struct mapping {
    const struct process *holder; /* valid while the processes stay frozen */
    pid_t pid;
    remote_address start;
    uint64_t size, offset;
    int protection, channel;
    bool shared;
};

/* Whom a description signals; see owner.c. */
struct owner {
    int type;
    pid_t id;
    int signal;
};

/* Bytes of a TCP connection, at their offsets in all that it has carried. */
struct stream_part {
    struct pages *pages;
    uint64_t start, size;
};

enum { FAMILY_OF_QUEUES = -1 };

struct description {
    const struct fd_kind *kind; /* NULL if it cannot be saved */
    char *path;
    dev_t device;
    ino_t inode;
    mode_t mode;
    uid_t user;
    gid_t group;
    struct file_stamp stamp; /* of a live one */
    int flags;
    off_t position;
    struct owner owner;
    int family;     /* of a live socket, see socket_family; or FAMILY_OF_QUEUES */
    bool has_input; /* a live socket has data, or connections, waiting in it */
    char *info;     /* its fdinfo, unless it is a plain file or a pipe */
    buffer state;   /* in its kind's own form */
    buffer options; /* the rare ones of a socket */
    struct stream_part stream;
    int peer;        /* the index of a socket's other end, or -1 */
    int channel;     /* an index, or -1 */
    VEC(int) passed; /* the descriptions that wait in a socket, in order */
    /* One descriptor for it. The pointer is valid while the processes stay frozen. */
    const struct process *holder;
    pid_t holder_pid;
    int fd;
};

struct slot {
    int fd;
    bool close_on_exec, locked;
    int description;
};
typedef VEC(struct slot) slot_list;

/* A line of fdinfo, since only the process itself can take a lock again. */
struct lock {
    pid_t pid;
    int fd;
    char type[8], access[8];
    long long start, end; /* -1 for the end of the file */
};

struct terminal_settings {
    int index, locked, packets, hung_up;
    pid_t session, foreground;
    uint64_t stream; /* of the command that it was made for, or 0 */
    struct termios modes;
    struct winsize size;
};

struct saved_terminal {
    struct terminal_settings settings;
    buffer typed, printed; /* and not yet read */
};

struct named_queue {
    char *name;
    buffer content;
};

struct fd_table {
    VEC(struct named_queue) queues;
    VEC(struct saved_terminal) terminals;
    VEC(struct lock) locks;
    VEC(struct mapping) mappings;
    VEC(struct description) descriptions;
    VEC(struct channel) channels;
    VEC(slot_list) slots; /* for each process, in order */
};

struct fd_context {
    const struct jail *jail;
    const struct processes *processes;
    const struct fd_table *earlier; /* while capturing: the last checkpoint's, or NULL */
    const stream_list *streams;
    /* While creating: each description so far, and for each channel one that keeps it alive. */
    int *made, *anchors;
    int *pipe_ends;    /* for each channel, the two that made it and no description has yet */
    int *lost_peers;   /* for each description, a stand-in for a peer that is gone */
    fd_list *watchers; /* gets each inotify */
    /* While capturing: the descriptors that were peeked at in sockets. */
    fd_list *peeked;
    /* It is fd_table_adopt, which depends on every kind, so that no kind may name it. */
    int (*adopt)(const struct fd_context *context, struct fd_table *table, int fd);
    const struct terminals *terminals;
    struct unix_diag *diag;
};

struct fd_kind {
    const char *name;
    /* Whether a live description is of this kind. It is asked of a stored one too, as a check. */
    bool (*matches)(const struct description *description);
    /* Optional. Saves what lies behind the description. -EAGAIN means that it is in passing. */
    int (*capture)(const struct fd_context *context, struct fd_table *table,
                   struct description *description);
    /* Returns a descriptor for a new description like the saved one. */
    int (*create)(const struct fd_context *context, const struct fd_table *table,
                  const struct description *description);
    /* Optional steps: before any is created, two after all are, and one inside the holder. */
    int (*prepare)(const struct fd_context *context, const struct fd_table *table,
                   const struct description *description);
    int (*fill)(const struct fd_context *context, const struct fd_table *table,
                const struct description *description);
    int (*complete)(const struct fd_context *context, const struct fd_table *table,
                    const struct description *description, int fd);
    void (*plan)(struct plan *plan, const struct description *description, bool is_kept);
    /* Optional. Whether a live one can serve again, if the rest of its group does. `live` is a copy
     * to capture into, whose `peer` is the one that it should have in `table`. */
    bool (*equal)(const struct fd_context *context, const struct fd_table *table,
                  const struct description *saved, struct description *live);
    /* Optional. Puts back, in a live one that serves again, what `equal` does not compare. */
    int (*rewind)(const struct description *saved, int fd);
    /* Optional. Checks the `state` of one that was read from a store or from a foreign archive. */
    bool (*is_sound)(const struct description *description);
    bool has_no_position; /* although it looks like a file */
    bool has_channel;
    bool can_stay; /* a live one of the same path needs at most its position and content put back */
};

/* Lists the descriptors of frozen processes, of any kind. */
int fd_table_read(const struct processes *processes, const stream_list *streams,
                  struct fd_table *table);
/* Adds the contents, and fails by name for what cannot be saved. */
int fd_table_capture(const struct fd_context *context, struct fd_table *table);
/* The index of a descriptor that was peeked at in a socket, which this takes over. */
int fd_table_adopt(const struct fd_context *context, struct fd_table *table, int fd);
/* Copies a table that has no contents yet. */
void fd_table_copy(struct fd_table *to, const struct fd_table *from);
void fd_table_visit(struct codec *codec, void *table);
void fd_table_free(struct fd_table *table);

/* For one that has no contents yet. */
struct description description_copy(const struct description *description);
void description_free(struct description *description);
/* Gives `fd` the saved position and status flags. */
int description_place(const struct description *saved, int fd);
/* Gives a new pipe or socket its saved user and group. */
void description_give(const struct description *saved, int fd);
/* Puts its holder, its number and its kind before the current error, if `code` is one. */
int fail_in_description(const struct fd_table *table, size_t index, int code);
/* Our own descriptor for a live description. */
int description_borrow(const struct description *description);
/* An `is_sound` for the kinds whose state is just that. */
bool description_has_one_number(const struct description *description);
/* What follows a key in its fdinfo, or "". */
const char *description_field(const struct description *description, const char *key);

void locks_read(struct fd_table *table, pid_t pid, int fd, const char *info);
void locks_plan(struct plan *plan, const struct fd_table *table, pid_t pid);
/* Our own opening of a file would break its lease, so the holders give theirs up meanwhile. */
void leases_set_aside(const struct processes *processes, const struct fd_table *table);
void leases_take_again(const struct processes *processes, const struct fd_table *table);

int owner_read(const struct processes *processes, struct description *description);
/* For its holder. */
void owner_plan(struct plan *plan, const struct description *description, bool may_have_another);
/* Plans, for a process, watching a description again that has been replaced by another. */
void epoll_plan_renewal(struct plan *plan, const struct fd_table *table, size_t process, int index);

bool mqueue_is_behind(const struct processes *processes, const struct description *description);
int mqueues_capture(const struct processes *processes, struct fd_table *table);
int mqueues_restore(const struct processes *processes, const struct fd_table *table);

/* These find the other end of each connection, once all are captured. */
int inet_pair_up(const struct fd_context *context, struct fd_table *table);
int unix_pair_up(const struct fd_context *context, struct fd_table *table);

/* Our own work on the files must raise no event, so queues that were empty are emptied again. */
void inotify_hold_quiet(const struct fd_table *table, fd_list *held);
void inotify_discard_ours(fd_list *held);
bool inotify_same_watches(const struct description *saved, const struct description *live);

/* For a file that was opened or mapped by a name which is gone. `status` is NULL if it cannot be
 * had. */
void nameless_find_other_name(const struct processes *processes, struct channel *channel,
                              const char *path, ino_t inode, const struct stat *status);
/* Comes after the capture of memory, which tells what a private mapping has of its own. */
int mapping_capture(const struct fd_context *context, struct fd_table *table,
                    const struct mapping *mapping);
/* Whether a live one is of shared memory, and if so its range. */
bool mapping_is_shared_memory(const struct mapping *mapping, struct shared_range *range);
/* Whether it is of shared anonymous memory, or of the memfd that a restore makes for such. */
bool area_is_anonymous_shared(const struct area *area);
/* The channel's new file, which stays the context's. */
int nameless_anchor(const struct fd_context *context, const struct fd_table *table, int index);
/* Makes a file of any type, opens it, and takes its name away. */
int nameless_make(int root, const char *path, mode_t type, const char *target);
/* Seals come last, as they can forbid the mappings that were made before them. */
void nameless_seal(const struct fd_context *context, const struct fd_table *table);
