/* On arm64 a processor can go on running the old instructions of a page that another has written.
 * The kernel puts that right when it writes to read-only code for us, and when it makes a page
 * executable. That leaves the code of a JIT compiler, which is writable or shared. */
#pragma once

#include "proc/memory/layout.h"

/* For a process whose pages were written back: makes such code executable anew. */
int code_refresh(struct task *task, const struct layout *layout);
