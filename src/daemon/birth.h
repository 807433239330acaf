/* The ways in which a fork of the daemon becomes a keeper. */
#pragma once

#include "base/message.h"

bool birth_is_asked(const char *verb);
/* Answers the request, and then keeps the sandbox. */
_Noreturn void keeper_be_born(int sandboxes, int client, struct message *request);
