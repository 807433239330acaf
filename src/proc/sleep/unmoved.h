/* Proves that a process has run none of its program since it was let go.
 *
 * Its CPU time cannot tell. That goes on while each thread gets back into its call, and the call
 * may have returned at once. But a thread that waits in a function of libc cannot return from it
 * and come back without a store, since a call pushes an address, and so does a signal. So it is
 * enough that each thread waits where it was captured, and that no page has been written. From then
 * on, any CPU time is a sign that it has run. */
#pragma once

#include "proc/image.h"

/* False for most processes that have run, at the cost of one call. */
bool unmoved_at_a_glance(const struct process *process, const struct process_image *saved);
/* Whether an earlier proof seems to hold still. Only unmoved_since makes that sure. */
bool unmoved_was_proven(const struct process *process);
/* A proof also shows that nobody has written to its memory. `is_trusted` says that nobody could
 * have, and that an earlier one seems to hold. */
bool unmoved_prove(struct process *process, const struct process_image *saved, bool is_trusted);
/* Whether it has not run since the last proof. */
bool unmoved_since(const struct process *process, const struct process_image *saved);
