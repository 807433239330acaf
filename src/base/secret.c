#include "base/secret.h"

#include <ctype.h>

#include "base/io.h"

size_t secret_name_length(const char *rule)
{
    size_t length = 0;
    while (isalnum((uint8_t)rule[length]) || rule[length] == '_')
        length++;
    return rule[length] == '@' && rule[length + 1] ? length : 0;
}

char *secret_placeholder(const char *name)
{
    return format_string("deltabox-%s-placeholder", name);
}

const char *setting_find(const string_list *settings, const char *name)
{
    size_t length = strlen(name);
    vec_each(setting, settings)
        if (strncmp(*setting, name, length) == 0 && (*setting)[length] == '=')
            return *setting + length + 1;
    return NULL;
}

bool replace_all(char **text, const char *old, const char *new)
{
    buffer result = {0};
    const char *rest = *text;
    for (const char *found; (found = strstr(rest, old)); rest = found + strlen(old)) {
        buffer_add(&result, rest, (size_t)(found - rest));
        buffer_add(&result, new, strlen(new));
    }
    if (rest == *text)
        return false;
    buffer_add(&result, rest, strlen(rest));
    free(*text);
    *text = result.at;
    return true;
}
