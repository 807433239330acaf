/* Forks a template into blank, frozen processes with the saved pids, parents, sessions and
 * process groups.
 *
 * clone3 can choose a pid, but a parent and a session can only be inherited. So each process is
 * forked by the one that ancestry.h names, and a short-lived helper stands in for any that is
 * gone. */
#pragma once

#include "proc/fd/pty.h"
#include "proc/rebuild/ancestry.h"
#include "proc/rebuild/template.h"

struct fork_tree {
    struct processes *processes;
    const struct image *image;
    const struct template *template;
    const struct terminals *terminals;
    /* For each saved process, the live one. Those that are NULL get made. */
    struct process **live;
    struct descent *descents; /* likewise; fork_tree_make's own */
};

int fork_tree_make(struct fork_tree *tree);
/* Makes a held task clone itself under a given id. */
int clone_as(struct task *parent, uint64_t flags, pid_t id, struct task *child);
