/* Just enough of DNS to tell a program inside where an allowed name is to be reached. */
#pragma once

#include "net/rules.h"

enum { DNS_MESSAGE_MAX = 512 + 16 };

/* Returns the length of the question with the header, or 0 if it is not one for a name. */
size_t dns_parse(const uint8_t *query, size_t size, struct endpoint *name);
/* Turns a query of that length into its reply, and returns the new one. 0: there is no such name.
 */
size_t dns_answer(uint8_t message[DNS_MESSAGE_MAX], size_t length, in_addr_t address);
