#pragma once

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
/* The store, which is $DELTABOX_HOME. */
int fuzz_scratch(void);
