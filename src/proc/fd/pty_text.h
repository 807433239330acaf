/* The text that waits in a terminal. It cannot be looked at, so it is taken and put back. */
#pragma once

#include "proc/fd/table.h"

int terminal_take_text(int master, int slave, struct saved_terminal *terminal);
int terminal_put_text(int master, int slave, const struct saved_terminal *terminal);
/* Leaves a terminal that has been used with no text, and not stopped. */
int terminal_clear(int master, int slave);
