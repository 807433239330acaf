/* What a keeper does for an agent that lives through rollbacks. */
#pragma once

#include "engine/history/history.h"

struct agent {
    pid_t pid;
    pid_list own;          /* its processes at the first checkpoint, which no rollback ends */
    bool is_listening;     /* it has asked for news before */
    bool lacks_checkpoint; /* none could be taken before its last step */
    uint64_t stopped_at;   /* the number of a checkpoint whose processes a stop has ended, or 0 */
    char *news;            /* the rollbacks that it has not been told of */
};

/* Both need the processes frozen. */
void agent_note_children(struct agent *agent, const struct processes *processes,
                         struct checkpoint *checkpoint);
/* Ends those that it started since a checkpoint. Returns 1 if there were any. */
int agent_prune(const struct agent *agent, struct processes *processes,
                const struct checkpoint *target, json_t *ended);
/* What a rollback has done to each process: lists of pids and names. */
struct fates {
    json_t *ended, *revived;
    json_t *unsaved; /* the agent's own children, which run on as they were */
};

/* Before a rollback, while the processes are frozen: adds to `revived` and `unsaved`. */
void agent_list_fates(const struct agent *agent, const struct processes *processes,
                      const struct checkpoint *target, struct fates *fates);
/* Adds to the news what going from one checkpoint to another undoes. */
void agent_note_rollback(struct agent *agent, const struct checkpoint *from,
                         const struct checkpoint *to, const struct fates *fates);
void agent_note(struct agent *agent, const char *text);
/* Adds to the list of the processes that a rollback ends. */
void ended_add(json_t *ended, const struct process *process);
void agent_forget(struct agent *agent);
