/* A process that cannot be saved takes its group with it: those joined to it by parentage or a
 * session. They move from `all` to `refused` until the next freeze, and the rest can be saved. */
#pragma once

#include "proc/process.h"

/* Notes the current error as the reason why this process cannot be saved. */
void process_refuse(struct process *process, int code);
/* Moves the groups of all that have a reason. */
void processes_set_refused_apart(struct processes *processes);
/* Both, for the process that the current error names. Returns false if it names none. */
bool processes_refuse_failed(struct processes *processes, int code);
/* Fails with the first reason, if there is one. */
int processes_check_none_refused(const struct processes *processes);
/* Every reason, with the processes that it keeps out; or NULL. The caller frees it. */
char *processes_describe_refused(const struct processes *processes);
