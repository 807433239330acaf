#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
/* The store, which is $DELTABOX_HOME. */
int fuzz_scratch(void);

static inline void require(bool condition)
{
    if (!condition)
        abort();
}
