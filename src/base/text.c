#include "base/text.h"

#include <locale.h>
#include <pthread.h>
#include <wchar.h>

#include "base/io.h"

static locale_t utf8;

static void load_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

static buffer escape(const char *text, size_t left, bool keep_controls)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8);
    locale_t previous = uselocale(utf8);
    buffer out = {0};
    buffer_add(&out, "", 0);
    for (size_t size; left; text += size, left -= size) {
        wchar_t wide = 0;
        size = *text ? mbrtowc(&wide, text, left, &(mbstate_t){0}) : 1;
        bool is_control = wide < ' ' || (wide >= 0x7f && wide <= 0x9f);
        if (size <= left && wide <= 0x10ffff && (keep_controls || !is_control)) {
            buffer_add(&out, text, size);
        } else {
            size = 1;
            buffer_add(&out, SHORT_TEXT("\\x%02x", (unsigned char)*text), 4);
        }
    }
    uselocale(previous);
    return out;
}

char *printable(const char *text)
{
    return escape(text, strlen(text), false).at;
}

json_t *printable_json(const char *text)
{
    auto_free char *clean = printable(text);
    return json_string(clean);
}

json_t *bytes_json(const char *bytes, size_t size)
{
    auto_vec buffer text = escape(bytes, size, true);
    return json_stringn(text.at, text.count);
}

size_t pack_strings(buffer *to, const char *const *strings)
{
    size_t count = 0;
    for (; strings && strings[count]; count++)
        buffer_add_string(to, strings[count]);
    return count;
}

void unpack_strings(const buffer *packed, string_list *strings)
{
    for (size_t at = 0; at < packed->count;) {
        size_t length = strnlen(packed->at + at, packed->count - at);
        if (at + length < packed->count)
            vec_push(strings, packed->at + at);
        at += length + 1;
    }
}

char *size_text(char to[16], uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = 0;
    double size = (double)bytes;
    for (; size >= 1000; unit++)
        size /= 1024;
    return format_into(to, 16, "%.*f %s", unit && size < 10, size, units[unit]);
}

char *git_quoted(const char *path)
{
    auto_vec buffer escaped = {0};
    buffer_add(&escaped, "", 0);
    for (const unsigned char *at = (const unsigned char *)path; *at; at++) {
        const char *text = *at == '"' || *at == '\\' ? SHORT_TEXT("\\%c", *at)
                           : *at < ' ' || *at > '~'  ? SHORT_TEXT("\\%03o", *at)
                                                     : SHORT_TEXT("%c", *at);
        buffer_add(&escaped, text, strlen(text));
    }
    return escaped.count == strlen(path) ? copy_string(path) : format_string("\"%s\"", escaped.at);
}

bool is_among(const char *word, const char *const *words)
{
    while (*words && strcmp(*words, word) != 0)
        words++;
    return *words;
}
