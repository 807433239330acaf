/* What a tool gets and gives; tools.h has the tools themselves. */
#pragma once

#include <stdatomic.h>

#include "base/fields.h"
#include "client/handle.h"

enum { TOOL_SECONDS = 120, TOOL_SECONDS_MOST = 3000 };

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
    deltabox_eval
        *_Atomic eval; /* or in a shell or a kernel; it changes under the toolbox's lock */
    atomic_bool cancelled;
    json_t *result, *images;
};

static inline double tool_timeout(const struct tool_call *call)
{
    double timeout = field_number(call->arguments, "timeout");
    return timeout > TOOL_SECONDS_MOST ? TOOL_SECONDS_MOST : timeout ? timeout : TOOL_SECONDS;
}
