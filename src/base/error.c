#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[ERROR_MAX];

static void append(const char *text)
{
    size_t used = strlen(message);
    snprintf(message + used, sizeof message - used, ": %s", text);
}

void error_set(int cause, const char *format, ...)
{
    int saved = errno;
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    if (cause)
        append(strerror(cause));
    errno = saved;
}

void error_prefix(const char *format, ...)
{
    char inner[ERROR_MAX];
    memcpy(inner, message, sizeof inner);
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    append(inner);
}

const char *error_text(void)
{
    return message;
}
