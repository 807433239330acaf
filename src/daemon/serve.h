/* A keeper's life after its start: one loop that does what is due, and then waits for events. */
#pragma once

#include "daemon/keeper.h"

_Noreturn void keeper_serve(struct keeper *keeper);
