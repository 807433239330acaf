/* A command's output on its way to clients. While one listens, the server is attached to the job,
 * and a thread copies the output to every listener's stream. When the last has left, the server
 * lets go, and the keeper discards what the job prints. So a fork or a later server finds the job
 * running, with nothing to take over. */
#pragma once

#include "serve/guests.h"

/* Both make the reply a stream of the command's events. */
int tap_start(struct rpc *rpc, const struct deltabox_command *command, bool has_input,
              uint64_t *job);
int tap_join(struct rpc *rpc, int pid);
