#include "net/base64.h"

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(const void *data, size_t size, buffer *to)
{
    for (size_t i = 0; i < size; i += 3) {
        uint8_t bytes[3] = {0};
        memcpy(bytes, (const char *)data + i, size - i < 3 ? size - i : 3);
        unsigned group = bytes[0] << 16 | bytes[1] << 8 | bytes[2];
        for (size_t j = 0; j < 4; j++)
            buffer_add(to, i + j > size ? "=" : digits + (group >> (18 - 6 * j) & 63), 1);
    }
}

bool base64_decode(const char *text, buffer *to)
{
    size_t length = strspn(text, digits);
    for (size_t i = 0, group = 0; i < length; i++) {
        group = group << 6 | (size_t)(strchr(digits, text[i]) - digits);
        if (i % 4)
            buffer_add(to, &(char){(char)(group >> (6 - 2 * (i % 4)))}, 1);
    }
    return !text[length + strspn(text + length, "=")];
}
