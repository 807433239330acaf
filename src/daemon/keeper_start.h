/* The ways in which a fork of the daemon becomes a keeper. */
#pragma once

#include "base/message.h"

bool keeper_start_is_asked(const char *verb);
/* Answers the request, and then keeps the sandbox. */
_Noreturn void keeper_start(int sandboxes, int client, struct message *request);
