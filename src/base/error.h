/* The error convention: a failing function returns a negative errno and leaves, per thread, a
 * message that says what was being done to what. The next failure replaces it. So work that follows
 * a failure goes in CLEAN_UP, and a failure that is reported later goes in a struct error. */
#pragma once

#include <errno.h>

enum { ERROR_MAX = 2048 };

__attribute__((format(printf, 2, 3))) void error_set(int cause, const char *format, ...);
__attribute__((format(printf, 1, 2))) void error_prefix(const char *format, ...);
__attribute__((format(printf, 1, 2))) void error_append(const char *format, ...);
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
/* Puts a sentence after it, such as what to do now. */
#define fail_advice(code, ...) (error_append(__VA_ARGS__), (code))

/* While one lasts, failures leave their messages in it. */
struct error_scope {
    char text[ERROR_MAX];
    char *outer;
};

void error_scope_begin(struct error_scope *scope);
void error_scope_end(struct error_scope *scope);
/* For a switch of stacks: messages now go to `text`, and it returns where they went. */
char *error_redirect(char *text);

/* Runs statements that may fail themselves, and leaves the present message as it is. */
#define CLEAN_UP(...)                                                                              \
    do {                                                                                           \
        __attribute__((cleanup(error_scope_end))) struct error_scope error_scope;                  \
        error_scope_begin(&error_scope);                                                           \
        __VA_ARGS__;                                                                               \
    } while (0)

/* A failure as a value. A code of 0 stands for none. */
struct error {
    int code;
    char *text;
};

/* Keeps the present message if `result` is a failure, and else clears. Returns `result`. */
int error_keep(struct error *error, int result);
/* Makes it the present failure again, and returns its code. */
int error_raise(const struct error *error);
void error_clear(struct error *error);

#define TRY(call)                                                                                  \
    do {                                                                                           \
        long try_result = (call);                                                                  \
        if (try_result < 0)                                                                        \
            return (int)try_result;                                                                \
    } while (0)
