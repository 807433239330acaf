/* Makes an agent's sandbox, and runs the agent to its end. */
#pragma once

#include "agent/launch.h"
#include "cli/verbs.h"

enum { EXIT_TIMEOUT = 124 };

struct supervision {
    struct launch launch;
    deltabox *sandbox;
    double timeout; /* for all of the agent's run; 0 for none */
    int output;     /* where its stdout goes */
    bool timed_out;
};

/* The sandbox gets a first checkpoint, tagged "start". */
int supervision_begin(struct supervision *run, const struct invocation *call);
/* Returns the agent's exit code. */
int supervise(struct supervision *run);
void supervision_free(struct supervision *run);
