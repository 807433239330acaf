/* Every process has the same vdso, so ours tells about theirs. */
#pragma once

#include <stdint.h>

/* Programs hold the addresses of its functions, so the symbols matter, and not the code. */
uint64_t vdso_hash(void);
/* The address of an instruction that makes a system call, in a vdso at `start`; or 0. */
uint64_t vdso_find_call(uint64_t start);
