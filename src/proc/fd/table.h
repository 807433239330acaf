/* Descriptor tables: those of a set of processes, with the open file descriptions they share. */
#pragma once

#include <sys/stat.h>

#include "base/pipe.h"
#include "proc/process.h"

/* A pipe between a command and the keeper's clients. It outlives the processes that hold it, and
 * its content is the keeper's business. */
struct stream {
    uint64_t id;
    ino_t inode;
    int fd;
};
typedef VEC(struct stream) stream_list;

/* What several descriptions can lead to: a pipe or a FIFO. */
struct channel {
    dev_t device;
    ino_t inode;
    uint64_t stream; /* 0 unless it is one */
    struct pipe_state state;
};

struct description {
    const struct fd_kind *kind; /* NULL if it cannot be saved */
    char *path;
    dev_t device;
    ino_t inode;
    mode_t mode;
    int flags;
    off_t position;
    bool locked;
    int channel; /* an index, or -1 */
    /* One descriptor for it, valid while the processes stay frozen. */
    const struct process *holder;
    int fd;
};

struct slot {
    int fd;
    bool close_on_exec;
    int description;
};
typedef VEC(struct slot) slot_list;

struct fd_table {
    VEC(struct description) descriptions;
    VEC(struct channel) channels;
    VEC(slot_list) slots; /* for each process, in order */
};

struct fd_context {
    int root; /* the sandbox's */
    const stream_list *streams;
    int *anchors; /* while creating: for each channel, a descriptor that keeps it alive */
};

struct fd_kind {
    const char *name;
    bool (*claims)(const struct description *description);
    /* Saves what lies behind the description. */
    int (*capture)(const struct fd_context *context, struct fd_table *table,
                   const struct description *description);
    /* Returns a descriptor for a new description like the saved one. */
    int (*create)(const struct fd_context *context, const struct fd_table *table,
                  const struct description *description);
};

extern const struct fd_kind file_kind, pipe_kind, fifo_kind;

/* Lists the descriptors of frozen processes, of any kind. */
int fd_table_read(const struct processes *processes, const stream_list *streams,
                  struct fd_table *table);
/* Adds the contents, and fails by name for what cannot be saved. */
int fd_table_capture(const struct fd_context *context, struct fd_table *table);
/* Copies a table that has no contents yet. */
void fd_table_copy(struct fd_table *to, const struct fd_table *from);
void fd_table_free(struct fd_table *table);

/* Our own descriptor for a live description. */
int description_borrow(const struct description *description);
