/* What madvise and mlock have set on a mapping. Only smaps tells, which walks all page tables. So
 * it is read when the number of mappings changes in a process that is not large, and carried over
 * otherwise. */
#pragma once

#include "proc/layout.h"

enum { ADVICE_RESERVED = 1 }; /* it is known to have been mapped without MAP_NORESERVE */

void advice_carry_over(const struct layout *from, struct layout *to);
int advice_read(int proc_dir, uint64_t resident_kilobytes, struct layout *layout);
void advice_plan(struct plan *plan, const struct layout *layout);
