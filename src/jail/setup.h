/* Turns fresh namespaces into a sandbox, from within, and gives up the right to undo it. */
#pragma once

#include "jail/jail.h"

int setup_network(void);
/* `bare` gets, for each volume, a handle that shows no mount below it. */
int setup_jail(const struct jail_spec *spec, const int *mounts, int *bare);
/* The last step, once the filter is loaded. */
int setup_drop_capabilities(void);
