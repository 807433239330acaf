/* Turns fresh namespaces into a sandbox, from within, and gives up the right to undo it. */
#pragma once

#include "jail/jail.h"

/* `bare` gets, for each volume, a handle that shows no mount below it. */
int setup_jail(const struct jail_spec *spec, int *bare);
