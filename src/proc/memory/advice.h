/* What madvise and mlock have set on a mapping. Only smaps tells, which walks all page tables. So
 * it is read after such a call is reported, and when a mapping that has advice changes. Otherwise
 * the flags are carried over. */
#pragma once

#include "proc/memory/layout.h"

enum {
    ADVICE_RESERVED = 1, /* it is known to have been mapped without MAP_NORESERVE */
    ADVICE_NOT_FORKED = 1 << 1,
    ADVICE_GROWS_DOWN = 1 << 9,
    ADVICE_GUARDED = 1 << 11, /* arm64: an indirect branch must land on a marked instruction */
};

static inline bool area_grows_down(const struct area *area)
{
    return area->kind == AREA_STACK || area->advice & ADVICE_GROWS_DOWN;
}

/* As mmap and mprotect take it. */
static inline int area_protection(const struct area *area)
{
    return area->protection | (area->advice & ADVICE_GUARDED ? PROT_GUARDED : 0);
}

void advice_carry_over(const struct layout *from, struct layout *to);
/* With `is_thorough`, it also replaces a guess. */
int advice_read(int proc_dir, bool is_thorough, struct layout *layout);
/* Whether adding advice is enough. Not all can be taken back, but by mapping anew. */
bool advice_can_become(const struct area *from, const struct area *to);
void advice_plan(struct plan *plan, unsigned advice, remote_address start, remote_address end);
