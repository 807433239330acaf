/* Lets an agent inside reach the hook and the MCP tools of its own sandbox. `deltabox hook` and
 * `deltabox mcp` there pass their streams over a socket, and a process outside serves them. */
#pragma once

#include "client/handle.h"

/* Inside, the directory of the socket. */
#define ENV_DOOR "DELTABOX_DOOR"

enum door_service { DOOR_HOOK = 'h', DOOR_MCP = 'm' };

/* Returns the pid of the server, which ends with its parent. */
int door_open(deltabox *sandbox, const char *check);
void door_close(pid_t *server);
/* From inside. */
int door_enter(enum door_service service);
