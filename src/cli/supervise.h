/* Makes an agent's sandbox, and runs the agent to its end. */
#pragma once

#include "agent/recall.h"
#include "cli/verbs.h"

enum { EXIT_TIMEOUT = 124 };

struct supervision {
    struct launch launch;
    deltabox *sandbox;
    double timeout; /* for all of the agent's run; 0 for none */
    int output;     /* where its stdout goes */
    bool timed_out;
    struct recalled recalled;
    string_list continuation;
};

/* The sandbox gets a first checkpoint, tagged "start". */
int supervision_begin(struct supervision *run, const struct invocation *call);
/* In its place, for a sandbox that exists. With no command it is the last agent's conversation. */
int supervision_resume(struct supervision *run, const struct invocation *call, const char *name,
                       const string_list *command);
/* Returns the agent's exit code. */
int supervise(struct supervision *run);
void supervision_free(struct supervision *run);
