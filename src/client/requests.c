#include "client/requests.h"

#include "base/io.h"
#include "base/text.h"

int request_send(deltabox *sandbox, const struct request_type *type, const json_t *arguments,
                 json_t **result)
{
    auto_message struct message request = {.body = json_pack("{ss}", "verb", type->verb)};
    auto_message struct message reply = {0};
    for (const struct request_parameter *each = type->parameters; each->name; each++)
        if (!json_is_null(json_object_get(arguments, each->name)))
            json_object_set(request.body, each->name, json_object_get(arguments, each->name));
    if (type->sends_environment)
        pack_strings(&request.bytes, (const char *const *)environ);
    TRY(handle_exchange(sandbox, &request, &reply));
    json_t *list = json_object_get(reply.body, "list");
    *result = list ? json_incref(list) : json_object();
    if (!list)
        json_object_update(*result, reply.body);
    return 0;
}

static int send_for_text(deltabox *sandbox, const struct request_type *type,
                         const json_t *arguments, char **json)
{
    json_auto_t *result = NULL;
    TRY(request_send(sandbox, type, arguments, &result));
    *json = must(json_dumps(result, JSON_COMPACT));
    return 0;
}

static bool has_parameter(const struct request_type *type, const char *name)
{
    for (const struct request_parameter *each = type->parameters; each->name; each++)
        if (strcmp(each->name, name) == 0)
            return true;
    return false;
}

int deltabox_request(deltabox *sandbox, const char *verb, const char *arguments, char **json)
{
    const struct request_type *type = request_type_find(verb);
    json_auto_t *given = arguments ? json_loads(arguments, 0, NULL) : json_object();
    const char *name;
    json_t *value;
    if (!type || !type->summary)
        return fail(-EINVAL, "\"%.80s\" is not a verb that takes and gives JSON alone", verb);
    if (!json_is_object(given))
        return fail(-EINVAL, "the arguments of %s must be a JSON object", verb);
    json_object_foreach(given, name, value)
        if (!has_parameter(type, name))
            return fail(-EINVAL, "%s has no argument \"%.80s\"", verb, name);
    return send_for_text(sandbox, type, given, json);
}

int deltabox_log(deltabox *sandbox, char **json)
{
    return send_for_text(sandbox, request_type_find("log"), NULL, json);
}

int deltabox_ps(deltabox *sandbox, char **json)
{
    return send_for_text(sandbox, request_type_find("ps"), NULL, json);
}

int deltabox_refusals(deltabox *sandbox, char **json)
{
    return send_for_text(sandbox, request_type_find("refusals"), NULL, json);
}
