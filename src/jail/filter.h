/* The limits on every sandboxed process: a seccomp filter and a set of capabilities. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdint.h>

/* Compiles the filter, once, for this process and its children to load. */
void filter_prepare(void);
/* Also sets no_new_privs, or else needs CAP_SYS_ADMIN. Returns the listener for the calls of
 * calls.h. */
int filter_load(void);
const struct sock_fprog *filter_program(void);
enum { FILTER_FLAGS = SECCOMP_FILTER_FLAG_SPEC_ALLOW | SECCOMP_FILTER_FLAG_NEW_LISTENER };

/* A call is not reported if it comes from the stub's page, or has this sixth argument. A program
 * that does either deceives only its own checkpoints. */
enum { FILTER_UNREPORTED = 0x64626f78 };

/* The capabilities that a sandbox's processes can have, in their own user namespace. */
uint64_t capabilities_allowed(void);
