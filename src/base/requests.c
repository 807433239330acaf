#include "base/requests.h"

#include "base/error.h"
#include "base/scope.h"

#define AS_REQUEST(name, what, needed) {.verb = #name, .doing = (what), .needs = (needed)},
#define AS_VERB(name, what, needed, ...)                                                           \
    {.verb = #name, .doing = (what), .needs = (needed), .summary = __VA_ARGS__},

const struct request_type request_types[] = {KEEPER_REQUESTS(AS_REQUEST, AS_VERB){0}};

const struct request_type *request_type_find(const char *verb)
{
    for (const struct request_type *type = request_types; type->verb; type++)
        if (strcmp(type->verb, verb) == 0)
            return type;
    return NULL;
}

int request_check(const struct request_type *type, const json_t *body)
{
    for (const struct request_parameter *each = type->parameters; each->name; each++) {
        const json_t *value = json_object_get(body, each->name);
        bool is_flag = each->kind == PARAMETER_FLAG;
        if (value ? !(is_flag ? json_is_boolean(value) : json_is_string(value))
                  : each->kind == PARAMETER_TEXT)
            return fail(-EINVAL, "\"%s\" must be %s", each->name,
                        is_flag ? "true or false" : "a string");
    }
    return 0;
}
