#include "serve/connect.h"

#include <arpa/inet.h>

#include "base/text.h"
#include "serve/failures.h"

enum { HEAD_SIZE = 5, IS_LAST = 2 };

int message_parse(const char *text, size_t size, json_t **message)
{
    json_error_t error;
    json_auto_t *parsed = size ? json_loadb(text, size, 0, &error) : json_object();
    const char *key;
    json_t *value;
    void *next;
    if (!json_is_object(parsed))
        return fail(-EINVAL, "bad request: %s", parsed ? "it is not a JSON object" : error.text);
    json_object_foreach_safe(parsed, next, key, value) if (json_is_null(value))
        json_object_del(parsed, key);
    *message = json_incref(parsed);
    return 0;
}

int envelope_parse(const buffer *bytes, size_t *used, json_t **message)
{
    uint32_t size;
    *message = NULL;
    if (bytes->count - *used < HEAD_SIZE)
        return 0;
    const char *head = bytes->at + *used;
    memcpy(&size, head + 1, sizeof size);
    size = ntohl(size);
    if (*head)
        return fail(-ENOTSUP, "deltabox does not support compressed messages");
    if (size > BODY_MAX)
        return fail(-EMSGSIZE, "a message is larger than %s", SIZE_TEXT(BODY_MAX));
    if (bytes->count - *used - HEAD_SIZE < size)
        return 0;
    *used += HEAD_SIZE + size;
    return message_parse(head + HEAD_SIZE, size, message);
}

static void add(buffer *to, char flags, const char *text, size_t size)
{
    buffer_add(to, &flags, 1);
    buffer_add(to, &(uint32_t){htonl((uint32_t)size)}, sizeof(uint32_t));
    buffer_add(to, text, size);
}

static void add_json(buffer *to, char flags, json_t *message)
{
    auto_free char *text = must(json_dumps(message, JSON_COMPACT));
    add(to, flags, text, strlen(text));
    json_decref(message);
}

void envelope_add_text(buffer *to, const char *text, size_t size)
{
    add(to, 0, text, size);
}

void envelope_add(buffer *to, json_t *message)
{
    add_json(to, 0, message);
}

void envelope_add_end(buffer *to, int result)
{
    add_json(to, IS_LAST, json_pack("{so*}", "error", result < 0 ? failure_json(result) : NULL));
}
