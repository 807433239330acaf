/* Monotonic time starts over at a boot, and must not go back for processes that ran before it. */
#pragma once

#include <stdint.h>

struct clocks {
    int64_t monotonic, boot; /* seconds, rounded up */
};

struct clocks clocks_now(void);
/* Moves this process, which has one thread, and its later children to a time namespace if its
 * clocks are behind. Returns 1 if it did. */
int clocks_reach(struct clocks least);
