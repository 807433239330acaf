#include "base/labels.h"

#include <string.h>

#include "base/error.h"

int labels_check(const json_t *labels)
{
    const char *key;
    json_t *value;
    size_t bytes = 0;
    if (!json_is_object(labels))
        return fail(-EINVAL, "labels are an object of strings");
    json_object_foreach((json_t *)labels, key, value) {
        if (!*key)
            return fail(-EINVAL, "a label needs a key");
        if (!json_is_string(value) && !json_is_null(value))
            return fail(-EINVAL, "the value of the label \"%.80s\" is not a string", key);
        bytes += strlen(key) + json_string_length(value);
    }
    if (json_object_size(labels) > LABELS_MAX || bytes > LABEL_BYTES_MAX)
        return fail(-E2BIG, "a sandbox has up to %d labels, of %d KiB in all", LABELS_MAX,
                    LABEL_BYTES_MAX >> 10);
    return 0;
}

void labels_update(json_t *labels, const json_t *change)
{
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)change, key, value) {
        if (json_is_null(value))
            json_object_del(labels, key);
        else
            json_object_set(labels, key, value);
    }
}

bool labels_match(const json_t *labels, const json_t *wanted)
{
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)wanted, key, value) {
        const json_t *own = json_object_get(labels, key);
        if (!own || !(json_is_null(value) || json_equal(own, value)))
            return false;
    }
    return true;
}
