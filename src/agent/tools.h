/* What a model may do: work in one sandbox, and in the forks that it makes of that. */
#pragma once

#include "agent/tool_call.h"

extern const char tools_instructions[];

struct toolbox toolbox_new(deltabox *own);
void toolbox_free(struct toolbox *tools);
json_t *tools_describe(const struct toolbox *tools);
const struct tool *tool_find(const struct toolbox *tools, const char *name);
/* Returns the result as MCP has it, also for a failure. */
json_t *tool_run(struct tool_call *call);
/* From another thread. */
void tool_cancel(struct tool_call *call);
