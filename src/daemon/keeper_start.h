/* The ways in which a fork of the daemon becomes a keeper. */
#pragma once

#include "base/message.h"

bool keeper_start_is_asked(const char *verb);
/* Answers the request, and then keeps the sandbox. `pool` is its socket in the daemon's, or -1. */
_Noreturn void keeper_start(int sandboxes, int client, int pool, struct message *request);
