/* The base64 of HTTP's Basic scheme, and of bytes in JSON. */
#pragma once

#include "base/scope.h"

void base64_encode(const void *data, size_t size, buffer *to);
/* Returns false for text that is not base64. Padding may be missing. */
bool base64_decode(const char *text, buffer *to);
