/* Lets an agent inside reach the hook and the MCP tools of its own sandbox. `deltabox hook` and
 * `deltabox mcp` there pass their streams over a socket, and a process outside serves them. */
#pragma once

#include "client/handle.h"

/* Inside, the directory of the socket. */
#define ENV_CONTROL_DIR "DELTABOX_DOOR"

enum control_service {
    CONTROL_HOOK = 'h',
    CONTROL_MCP = 'm',
    CONTROL_JOB = 'j',        /* see stand_in.h */
    CONTROL_MERGED_JOB = 'J', /* whose errors go to its output */
};

/* Returns the pid of the server, which ends with its parent. */
int control_socket_open(deltabox *sandbox, const char *check);
void control_socket_close(pid_t *server);
/* From inside. The first returns a connection, and the second joins one to our own streams. */
int control_socket_connect(enum control_service service);
int control_socket_call(enum control_service service);
