/* Pseudo-terminals. A controlling terminal passes only through fork, so terminals are made before
 * processes. pty_keep.h says when they need not be made. */
#pragma once

#include "proc/fd/table.h"

struct terminal {
    int master, slave; /* the slave is held only if it was open */
    const struct saved_terminal *saved;
};

struct terminals {
    VEC(struct terminal) all; /* by number */
    bool are_kept;
};

static inline bool is_terminal(const struct description *description)
{
    return description->kind == &master_kind || description->kind == &slave_kind;
}

/* Returns a new master, and its number in `index`. */
int terminal_new(const struct jail *jail, int *index);
int terminal_open_slave(int master, int flags);
/* Fills in all but `stream`. */
int terminal_read_settings(const struct processes *processes, int master,
                           struct terminal_settings *settings);
bool terminal_was_opened(const struct fd_table *table, const struct terminal_settings *settings);
/* Takes over a master. */
void terminals_put(struct terminals *terminals, int index, int master);

/* Saves the terminals whose masters the keeper holds. */
int terminals_capture_streams(const struct fd_context *context, struct fd_table *table);
/* Makes them, or rewinds those that are kept. Also gives the streams their masters. */
int terminals_open(const struct jail *jail, const struct fd_table *table,
                   const stream_list *streams, struct terminals *terminals);
void terminals_close(struct terminals *terminals);
/* For a new session leader: plans taking its terminal, or once all groups exist, handing it to the
 * foreground one. The leader has no descriptor. */
void terminals_plan(const struct terminals *terminals, pid_t leader, bool foreground,
                    struct plan *plan);
