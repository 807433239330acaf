#include "base/fields.h"

#include <ctype.h>

#include "base/error.h"

const char *field_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

double field_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

bool field_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

bool field_lists_any(const json_t *object, const char *key)
{
    return json_array_size(json_object_get(object, key));
}

void field_list(const json_t *object, const char *key, string_list *list)
{
    const json_t *items = json_object_get(object, key);
    for (size_t i = 0; i < json_array_size(items); i++)
        if (json_is_string(json_array_get(items, i)))
            vec_push(list, copy_string(json_string_value(json_array_get(items, i))));
}

int parse_size(const char *text, size_t *bytes)
{
    static const char units[] = "KMGT";
    char *end;
    double size = strtod(text, &end);
    const char *unit = *end ? strchr(units, toupper(*end)) : NULL;
    for (const char *each = units; unit && each <= unit; each++)
        size *= 1024;
    if (!(size >= 1 && size < 1e18) || (*end && (!unit || end[1])))
        return fail(-EINVAL, "\"%.80s\" is not a size such as 500M or 20G", text);
    *bytes = (size_t)size;
    return 0;
}

int parse_duration(const char *text, double *seconds)
{
    static const struct {
        const char *suffix;
        double scale;
    } units[] = {{"", 1}, {"s", 1}, {"ms", 0.001}, {"m", 60}, {"h", 3600}, {"d", 86400}};
    char *end;
    double value = strtod(text, &end);
    for (size_t i = 0; i < COUNT(units) && end != text && value > 0; i++)
        if (strcmp(end, units[i].suffix) == 0)
            return *seconds = value * units[i].scale, 0;
    return fail(-EINVAL, "\"%.80s\" is not a time such as 30, 500ms, 5m or 1h", text);
}
