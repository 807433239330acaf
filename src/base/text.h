/* Untrusted text on its way to JSON or a terminal, and lists of strings packed for a message. */
#pragma once

#include <jansson.h>

#include "base/scope.h"

/* Control characters and bytes that are not UTF-8 become \xNN. The caller frees the result. */
char *printable(const char *text);
json_t *printable_json(const char *text);
/* Keeps control characters, which JSON can hold. */
json_t *bytes_json(const char *bytes, size_t size);

/* Appends a NULL-terminated list, each string with its NUL. Returns how many there were. */
size_t pack_strings(buffer *to, const char *const *strings);
/* Points `strings` into `packed`. A last string without its NUL is left out. */
void unpack_strings(const buffer *packed, string_list *strings);

/* "1.5 MiB", in a string that lives until the end of the enclosing block. */
#define SIZE_TEXT(bytes) size_text((char[16]){0}, bytes)
char *size_text(char to[16], uint64_t bytes);
/* A path as git prints it: in quotes, with C escapes, unless it is plain. The caller frees it. */
char *git_quoted(const char *path);
/* The list ends with NULL. Case counts. */
bool is_among(const char *word, const char *const *words);
