/* Makes an agent's commands jobs of their own, so that checkpoints save them.
 *
 * An agent is pinned, and a pinned process's children cannot be saved: a rebuild could not give
 * them their parent or its pipes. So the agent starts a stand-in in place of each command. That has
 * the keeper start the command as a child of init, and passes on its streams and its exit code.
 *
 * The stand-in is an ordinary client, but for its way to the keeper. That leads through the control
 * socket to a process outside, which lets only the requests about a command pass. */
#pragma once

#include "client/handle.h"

#define STAND_IN_VERB "job"

/* Outside: serves one connection of a stand-in until either end closes. */
int stand_in_serve(deltabox *sandbox, int socket, bool merges_output);
