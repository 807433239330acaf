/* Blots out secrets in what a server sends back. Each byte becomes a star, so lengths stay true.
 *
 * A secret may straddle two pieces of a stream, so the end of a piece is held back. How much must
 * not depend on whether it matches: a program that can make the server send text of its choice
 * would learn the secret a character at a time. So the last word is held, whatever it is. A piece
 * that ends with a line, as a server-sent event does, goes on whole. */
#pragma once

#include "base/scope.h"

struct redactor {
    string_list needles;
    size_t longest;
    bool has_odd_characters; /* a word ends only at a control character */
    buffer held;
};

/* Also in the forms that JSON and URLs give it. One under SECRET_LENGTH_MIN is left alone. */
void redactor_add(struct redactor *redactor, const char *secret);
void redact(const struct redactor *redactor, char *data, size_t size);
/* Adds to `held`, and returns how much of that may go on. The caller then drops it. */
size_t redactor_feed(struct redactor *redactor, const char *data, size_t size);
void redactor_drop(struct redactor *redactor, size_t size);
void redactor_free(struct redactor *redactor);
