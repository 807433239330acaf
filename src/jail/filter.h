/* The limits on every sandboxed process: a seccomp filter and a set of capabilities. */
#pragma once

#include <stdint.h>

/* Compiles the filter, once, for this process and its children to load. */
int filter_prepare(void);
/* Also sets no_new_privs. */
int filter_load(void);
/* The capabilities that a sandbox's processes can have, in their own user namespace. */
uint64_t capabilities_allowed(void);
