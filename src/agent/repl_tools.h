/* The tools for a shell and for a Python kernel that keep their state. */
#pragma once

#include "agent/tool_call.h"

int run_shell_tool(struct tool_call *call);
int run_code_tool(struct tool_call *call);
