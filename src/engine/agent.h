/* What a keeper does for an agent that lives through rollbacks. */
#pragma once

#include "engine/history.h"

struct agent {
    pid_t pid;
    pid_list own;      /* its processes at the first checkpoint, which no rollback ends */
    bool is_listening; /* it has asked for news before */
    char *news;        /* the rollbacks that it has not been told of */
};

/* Both need the processes frozen. */
void agent_note_children(struct agent *agent, const struct processes *processes,
                         struct checkpoint *checkpoint);
/* Ends those that it started since a checkpoint. Returns 1 if there were any. */
int agent_cull(const struct agent *agent, struct processes *processes,
               const struct checkpoint *target);
/* Adds to the news what going from one checkpoint to another undoes. */
void agent_note_rollback(struct agent *agent, const struct checkpoint *from,
                         const struct checkpoint *to);
void agent_forget(struct agent *agent);
