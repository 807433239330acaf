/* Forks a template into blank, frozen processes with the saved pids, parents, sessions and process
 * groups. */
#pragma once

#include "proc/fd/pty.h"
#include "proc/rebuild/ancestry.h"
#include "proc/rebuild/template.h"

struct tree {
    struct processes *processes;
    const struct image *image;
    const struct template *template;
    const struct terminals *terminals;
    /* For each saved process, the live one. Those that are NULL get made. */
    struct process **live;
    struct descent *descents; /* likewise; tree_grow's own */
};

int tree_grow(struct tree *tree);
/* Makes a held task clone itself under a given id. */
int clone_as(struct task *parent, uint64_t flags, pid_t id, struct task *child);
