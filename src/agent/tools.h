/* What a model may do: work in one sandbox, and in the forks that it makes of that. */
#pragma once

#include <stdatomic.h>

#include "client/handle.h"

struct toolbox {
    deltabox *own;
    bool may_commit;
    /* Finds or makes `own` at the first call: clients start a server just to ask what it offers. */
    int (*open)(const void *context, deltabox **own);
    const void *context;
    atomic_int *forks_left; /* shared with forked copies of this process */
    pthread_mutex_t lock;   /* for `own` and `forks` */
    handle_list forks;
};

struct tool_call {
    struct toolbox *tools;
    const struct tool *tool;
    const json_t *arguments;
    deltabox *_Atomic sandbox;
    atomic_int pid; /* of its command */
    atomic_bool cancelled;
    json_t *result;
};

extern const char tools_instructions[];

struct toolbox toolbox_new(deltabox *own);
void toolbox_free(struct toolbox *tools);
json_t *tools_describe(const struct toolbox *tools);
const struct tool *tool_find(const struct toolbox *tools, const char *name);
/* Returns the result as MCP has it, also for a failure. */
json_t *tool_run(struct tool_call *call);
/* From another thread. */
void tool_cancel(struct tool_call *call);
