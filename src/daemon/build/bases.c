#include "daemon/build/bases.h"

#include "base/fields.h"
#include "base/io.h"
#include "fs/oci/image.h"

#define BETWEEN_WORDS " \t\r\\=,\"'}"

static void add_words(const char *text, string_list *words)
{
    auto_free char *copy = copy_string(text);
    for (char *rest = copy, *word; (word = strsep(&rest, BETWEEN_WORDS));) {
        const char *fallback = strstr(word, ":-"); /* of ${NAME:-image} */
        if (fallback)
            vec_push(words, copy_string(fallback + 2));
        if (*word)
            vec_push(words, copy_string(word));
    }
}

static bool can_name_image(const char *line)
{
    line += strspn(line, " \t\xef\xbb\xbf");
    return strncasecmp(line, "FROM", 4) == 0 || strncasecmp(line, "ARG", 3) == 0 ||
           strstr(line, "from=");
}

static bool is_continued(const char *line)
{
    const char *slash = strrchr(line, '\\');
    return slash && !slash[1 + strspn(slash + 1, " \t\r")];
}

static size_t without_latest(const char *name)
{
    const char *tag = strrchr(name, ':');
    return tag && strcmp(tag, ":latest") == 0 ? (size_t)(tag - name) : strlen(name);
}

/* A variable after the start, as in python:$VERSION, may stand for anything. */
static bool may_mean(const char *word, const char *name)
{
    size_t plain = strcspn(word, "$"), length = without_latest(name);
    if (word[plain])
        return plain && strncmp(word, name, plain) == 0;
    return without_latest(word) == length && strncmp(word, name, length) == 0;
}

int bases_find(const char *dockerfile, const json_t *arguments, string_list *names)
{
    auto_strings string_list words = {0};
    auto_free char *lines = copy_string(dockerfile);
    json_auto_t *records = json_array();
    bool goes_on = false;
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        if (goes_on || can_name_image(line)) {
            add_words(line, &words);
            goes_on = is_continued(line);
        }
    }
    for (size_t i = 0; i < json_array_size(arguments); i++)
        add_words(json_string_value(json_array_get(arguments, i)), &words);
    TRY(image_list(records));
    for (size_t i = 0; i < json_array_size(records); i++) {
        const char *name = field_text(json_array_get(records, i), "name");
        vec_each(word, &words)
            if (may_mean(*word, name) && !string_list_has(names, name))
                vec_push(names, copy_string(name));
    }
    return 0;
}
