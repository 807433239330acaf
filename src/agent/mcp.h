/* The Model Context Protocol over a pair of streams, with and without `initialize`. */
#pragma once

#include "agent/tools.h"

/* Returns at the end of the input. */
int mcp_serve(struct toolbox *tools, int input, int output);
