/* Which of the reported calls a sandbox has ever made. What it has not set is not asked for. */
#pragma once

#include "base/scope.h"
#include "jail/kernel_state.h"

struct usage {
    uint64_t reports[1];                       /* a bit for each enum report */
    uint64_t options[SOCKET_OPTIONS_MAX / 64]; /* and for each row of socket_options */
};

static inline void usage_add(uint64_t *bits, size_t index)
{
    bits[index / 64] |= (uint64_t)1 << index % 64;
}

static inline bool usage_has(const uint64_t *bits, size_t index)
{
    return bits[index / 64] >> index % 64 & 1;
}

static inline void usage_merge(struct usage *usage, const struct usage *other)
{
    usage->reports[0] |= other->reports[0];
    for (size_t i = 0; i < COUNT(usage->options); i++)
        usage->options[i] |= other->options[i];
}
