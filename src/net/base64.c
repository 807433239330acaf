#include "net/base64.h"

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(const void *data, size_t size, buffer *to)
{
    const uint8_t *bytes = data;
    vec_reserve(to, (size + 2) / 3 * 4 + 1);
    char *next = to->at + to->count;
    for (size_t i = 0; i < size; i += 3) {
        unsigned group = bytes[i] << 16 | (i + 1 < size ? bytes[i + 1] << 8 : 0) |
                         (i + 2 < size ? bytes[i + 2] : 0);
        for (size_t j = 0; j < 4; j++)
            *next++ = (char)(i + j > size ? '=' : digits[group >> (18 - 6 * j) & 63]);
    }
    *next = 0;
    to->count = (size_t)(next - to->at);
}

bool base64_decode(const char *text, buffer *to)
{
    size_t length = strspn(text, digits);
    uint8_t values[128];
    for (uint8_t value = 0; digits[value]; value++)
        values[(size_t)digits[value]] = value;
    vec_reserve(to, length + 1);
    for (size_t i = 0, group = 0; i < length; i++) {
        group = group << 6 | values[(size_t)text[i]];
        if (i % 4)
            to->at[to->count++] = (char)(group >> (6 - 2 * (i % 4)));
    }
    to->at[to->count] = 0;
    return !text[length + strspn(text + length, "=")];
}
