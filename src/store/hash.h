/* Checksums. */
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

static inline uint64_t checksum(const void *data, size_t size, uint64_t seed)
{
    return XXH3_64bits_withSeed(data, size, seed);
}
