#include "serve/rpc.h"

#include <stdarg.h>
#include <time.h>

#include "base/fields.h"
#include "base/io.h"
#include "net/base64.h"
#include "serve/guests.h"

int unpack_given(json_t *given, const char *format, ...)
{
    json_error_t error;
    va_list args;
    va_start(args, format);
    int result = json_vunpack_ex(given, &error, 0, format, args);
    va_end(args);
    return result < 0 ? fail(-EINVAL, "bad request: %s", error.text) : 0;
}

int check_variables(const json_t *given, const char *key)
{
    json_t *variables = json_object_get(given, key), *value;
    const char *name;
    if (variables && !json_is_object(variables))
        return fail(-EINVAL, "bad request: %s is an object", key);
    json_object_foreach(variables, name, value)
        if (!json_is_string(value) || !*name || strchr(name, '='))
            return fail(-EINVAL, "bad request: \"%.80s\" in %s is no name with a text", name, key);
    return 0;
}

void list_variables(const json_t *given, const char *key, string_list *settings)
{
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(given, key), name, value)
        vec_push(settings, format_string("%s=%s", name, json_string_value(value)));
}

int refuse_fields(const json_t *given, const char *const *keys)
{
    for (; *keys; keys++) {
        const json_t *value = json_object_get(given, *keys);
        if (json_object_size(value) || json_array_size(value) || json_string_length(value) ||
            json_is_number(value) || json_is_true(value))
            return fail(-ENOTSUP, "deltabox does not support %s", *keys);
    }
    return 0;
}

static int read_user(const struct rpc *rpc, buffer *name)
{
    const char *basic = field_text(rpc->headers, "authorization");
    const char *given = field_text(rpc->query, "username");
    buffer_add(name, given, strlen(given));
    if (*given || strncasecmp(basic, "Basic ", 6) != 0)
        return 0;
    if (!base64_decode(basic + 6, name))
        return fail(-EINVAL, "bad request: the user's name is not base64");
    *strchrnul(name->at, ':') = 0;
    return 0;
}

/* E2B's own templates all have the account "user", so programs ask for it by name. */
int rpc_user(const struct rpc *rpc, char **user)
{
    auto_vec buffer name = {0};
    const char *only = rpc->guest->only_user;
    TRY(read_user(rpc, &name));
    if (!*name.at || (only && (strcmp(name.at, "user") == 0 || strcmp(name.at, only) == 0)))
        return 0;
    if (only)
        return fail(-EPERM,
                    "this sandbox runs nothing as \"%.80s\"; that needs an image, and a "
                    "server without --user",
                    name.at);
    *user = copy_string(name.at);
    return 0;
}

int reply_json(struct rpc *rpc, int status, json_t *json)
{
    json_decref(rpc->reply.json);
    rpc->reply.status = status;
    rpc->reply.json = json;
    return 0;
}

void reply_header(struct rpc *rpc, const char *name, const char *value)
{
    rpc->reply.headers = rpc->reply.headers ?: json_object();
    json_object_set_new(rpc->reply.headers, name, json_string(value));
}

double wall_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)nanoseconds_of(now) / 1e9;
}

json_t *time_json(double seconds)
{
    int64_t milliseconds = seconds > 0 ? (int64_t)(seconds * 1000 + 0.5) : 0;
    struct tm parts;
    char text[32];
    strftime(text, sizeof text, "%FT%T", gmtime_r(&(time_t){milliseconds / 1000}, &parts));
    return json_sprintf("%s.%03dZ", text, (int)(milliseconds % 1000));
}
