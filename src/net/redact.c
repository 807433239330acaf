#include "net/redact.h"

#include <ctype.h>

#include "base/io.h"
#include "base/secret.h"

static bool is_usual(char c)
{
    return isalnum((uint8_t)c) || (c && strchr("-_.~+/=%\\", c));
}

static void add_needle(struct redactor *redactor, const char *text)
{
    if (string_list_has(&redactor->needles, text))
        return;
    vec_push(&redactor->needles, copy_string(text));
    redactor->longest = strlen(text) > redactor->longest ? strlen(text) : redactor->longest;
    for (; *text; text++)
        redactor->has_odd_characters |= !is_usual(*text);
}

static void add_for_json(struct redactor *redactor, const char *secret, const char *escaped)
{
    auto_vec buffer text = {0};
    for (; *secret; secret++) {
        buffer_add(&text, "\\", strchr(escaped, *secret) != NULL);
        buffer_add(&text, secret, 1);
    }
    add_needle(redactor, must(text.at));
}

static void add_for_url(struct redactor *redactor, const char *secret)
{
    auto_vec buffer text = {0};
    for (; *secret; secret++) {
        bool is_plain = isalnum((uint8_t)*secret) || strchr("-_.~", *secret);
        buffer_add(&text, is_plain ? secret : SHORT_TEXT("%%%02X", (uint8_t)*secret),
                   is_plain ? 1 : 3);
    }
    add_needle(redactor, must(text.at));
}

void redactor_add(struct redactor *redactor, const char *secret)
{
    if (strlen(secret) < SECRET_LENGTH_MIN)
        return;
    add_needle(redactor, secret);
    add_for_json(redactor, secret, "\"\\");
    add_for_json(redactor, secret, "\"\\/");
    add_for_url(redactor, secret);
}

void redact(const struct redactor *redactor, char *data, size_t size)
{
    vec_each(needle, &redactor->needles) {
        size_t length = strlen(*needle);
        for (char *at = data; (at = memmem(at, (size_t)(data + size - at), *needle, length));
             at += length)
            memset(at, '*', length);
    }
}

static bool is_in_word(const struct redactor *redactor, char c)
{
    return redactor->has_odd_characters ? (uint8_t)c >= ' ' : is_usual(c);
}

size_t redactor_feed(struct redactor *redactor, const char *data, size_t size)
{
    buffer *held = &redactor->held;
    size_t word = 0;
    buffer_add(held, data, size);
    redact(redactor, held->at, held->count);
    while (word + 1 < redactor->longest && word < held->count &&
           is_in_word(redactor, held->at[held->count - 1 - word]))
        word++;
    return held->count - word;
}

void redactor_drop(struct redactor *redactor, size_t size)
{
    if (size)
        memmove(redactor->held.at, redactor->held.at + size, redactor->held.count -= size);
}

void redactor_free(struct redactor *redactor)
{
    string_list_free(&redactor->needles);
    vec_free(&redactor->held);
    *redactor = (struct redactor){0};
}
