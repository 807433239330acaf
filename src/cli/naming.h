/* Fills in the NAME that a command line leaves out, where one sandbox belongs to the current
 * directory.
 *
 * The first operand is the name whenever it could be meant as one. A script whose sandbox is gone
 * must fail, and not go on to work on another. */
#pragma once

#include "cli/verbs.h"

/* Whether its operands begin with one NAME. Those of `rm` do not. */
bool verb_implies_name(const struct verb *verb);
/* Puts the name before the other operands, if it is left out. `rest` are the words after a "--"
 * that came before any operand, or NULL. */
int imply_name(struct invocation *call, char *const *rest);
