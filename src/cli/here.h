/* The sandboxes that belong to the current directory. */
#pragma once

#include "base/scope.h"

/* Appends the names of those whose workspace is or holds the current directory, running or not, and
 * starts none. The one that was last made, or last had a command, a checkpoint or a rollback, is
 * first. The caller frees the names. */
int sandboxes_here(string_list *names);
/* Whether the store has one of that name, for any directory. */
bool sandbox_exists(const char *name);
