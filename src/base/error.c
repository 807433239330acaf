#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local char outermost[ERROR_MAX];
static _Thread_local char *in_scope;

static char *present(void)
{
    return in_scope ? in_scope : outermost;
}

static void append(const char *text)
{
    size_t used = strlen(present());
    snprintf(present() + used, ERROR_MAX - used, ": %s", text);
}

void error_set(int cause, const char *format, ...)
{
    int saved = errno;
    va_list args;
    va_start(args, format);
    vsnprintf(present(), ERROR_MAX, format, args);
    va_end(args);
    if (cause)
        append(strerror(cause));
    errno = saved;
}

void error_prefix(const char *format, ...)
{
    char inner[ERROR_MAX];
    memcpy(inner, present(), sizeof inner);
    va_list args;
    va_start(args, format);
    vsnprintf(present(), ERROR_MAX, format, args);
    va_end(args);
    append(inner);
}

const char *error_text(void)
{
    return present();
}

void error_append(const char *format, ...)
{
    char advice[ERROR_MAX];
    size_t used = strlen(present());
    va_list args;
    va_start(args, format);
    vsnprintf(advice, sizeof advice, format, args);
    va_end(args);
    snprintf(present() + used, ERROR_MAX - used, ". %s", advice);
}

void error_scope_begin(struct error_scope *scope)
{
    scope->outer = in_scope;
    in_scope = scope->text;
    *in_scope = 0;
}

void error_scope_end(struct error_scope *scope)
{
    in_scope = scope->outer;
}

char *error_redirect(char *text)
{
    char *before = in_scope;
    in_scope = text;
    return before;
}

int error_keep(struct error *error, int result)
{
    error_clear(error);
    if (result < 0)
        *error = (struct error){result, strdup(present())};
    return result;
}

int error_raise(const struct error *error)
{
    return error->code ? fail(error->code, "%s", error->text ? error->text : "") : 0;
}

void error_clear(struct error *error)
{
    free(error->text);
    *error = (struct error){0};
}
