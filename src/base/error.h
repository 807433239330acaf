/* The error convention: a failing function returns a negative errno and leaves, per thread, a
 * message that says what was being done to what. */
#pragma once

#include <errno.h>

enum { ERROR_MAX = 2048 };

__attribute__((format(printf, 2, 3))) void error_set(int cause, const char *format, ...);
__attribute__((format(printf, 1, 2))) void error_prefix(const char *format, ...);
const char *error_text(void);

static inline int negative_errno(void)
{
    int code = -errno;
    return code < 0 ? code : -EIO;
}

#define fail(code, ...) (error_set(0, __VA_ARGS__), (code))
/* Appends the text of errno to the message. */
#define fail_errno(...) (error_set(errno, __VA_ARGS__), negative_errno())
/* Puts context before the message of a failure further down. */
#define fail_context(code, ...) (error_prefix(__VA_ARGS__), (code))

#define TRY(call)                                                                                  \
    do {                                                                                           \
        long try_result = (call);                                                                  \
        if (try_result < 0)                                                                        \
            return (int)try_result;                                                                \
    } while (0)
