/* An agent that stays outside starts programs on the host for reasons of its own: hooks, notifiers,
 * servers. Its flags and settings can name any, so they are not searched. Instead seccomp reports
 * each exec of the agent and its descendants, and the agent's kind judges it.
 *
 * This guards against a setting, not against the agent's own code, which could change an argument
 * after it is read. */
#pragma once

#include "agent/launch.h"

#define SHELL_FLAGS ((const char *const[]){"-c", "-lc", NULL})

struct exec_call {
    const char *caller, *program; /* real paths */
    string_list argv;             /* the first of them */
};

struct exec_guard {
    const struct launch *launch;
    int ends[2], listener;
    string_list refused;
};

/* Before the fork. End it even on failure. */
int exec_guard_begin(struct exec_guard *guard, const struct launch *launch);
/* In the child. */
int exec_guard_enter(struct exec_guard *guard);
/* In the parent, after the fork. The listener stays -1 if the child has failed. */
void exec_guard_listen(struct exec_guard *guard);
/* Answers one call, when the listener is readable. */
void exec_guard_serve(struct exec_guard *guard);
/* Tells the user what was refused. */
void exec_guard_end(struct exec_guard *guard);
