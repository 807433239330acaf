/* Pseudo-terminals. A controlling terminal passes only through fork, so terminals are made before
 * processes, and a checkpoint that has any is always rebuilt. */
#pragma once

#include "proc/fd/table.h"

struct terminal {
    int master, slave; /* the slave is held only for a controlling terminal */
    const struct description *saved;
};
struct terminals {
    VEC(struct terminal) all; /* by number */
};

bool terminals_in(const struct fd_table *table);
int terminals_open(const struct jail *jail, const struct fd_table *table,
                   struct terminals *terminals);
void terminals_close(struct terminals *terminals);
/* For a new session leader: plans taking its terminal, or once all groups exist, handing it to the
 * foreground one. The leader has no descriptor. */
void terminals_plan(const struct terminals *terminals, pid_t leader, bool foreground,
                    struct plan *plan);
