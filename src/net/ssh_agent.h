/* Passes requests from inside to the user's ssh-agent: those that list keys and sign, and no other.
 * The others could lock the agent, take keys from it, or have it load a library on the host. */
#pragma once

void ssh_agent_relay(int inside, int agent);
