/* A second wall: only the workspace, home and scratch space can be changed, whatever else is
 * mounted or open. Each load is a domain of its own, and a task cannot trace one of another domain.
 * So it is not a default: a command could not debug a process that was rebuilt. */
#pragma once

#include "jail/jail.h"

/* From inside: returns a ruleset for a task to restrict itself with. */
int landlock_rules(const struct jail_spec *spec);
int landlock_apply(int rules);
