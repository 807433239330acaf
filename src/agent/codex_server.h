/* Starts Codex's exec-server in the sandbox, and passes it Codex's requests, with a stand-in put
 * before each tool's command.
 *
 * Hooks take the checkpoints, but a setting can turn them off, and Codex goes on if one fails. So
 * each hook that has run leaves a mark, and a command or an edit that comes without one gets its
 * checkpoint here. */
#pragma once

#include "client/handle.h"

#define CODEX_SERVER "codex-server"
#define ENV_CODEX "DELTABOX_CODEX"
#define ENV_STAND_INS "DELTABOX_STAND_INS"

/* Returns only on failure. */
int codex_server_run(deltabox *sandbox);
