/* Makes verbs of the command from the rows of base/requests.h. */
#include <ctype.h>

#include "base/io.h"
#include "cli/verbs.h"
#include "client/requests.h"

static int run_declared(const struct invocation *call)
{
    const struct request_type *type = request_type_find(call->verb->name);
    json_auto_t *arguments = json_object();
    json_auto_t *result = NULL;
    size_t next = 1;
    for (const struct request_parameter *each = type->parameters; each->name; each++) {
        if (each->kind == PARAMETER_FLAG)
            json_object_set_new(arguments, each->name,
                                json_boolean(option_value(call, each->name)));
        else if (next < call->operands.count &&
                 json_object_set_new(arguments, each->name,
                                     json_string(call->operands.at[next++])) < 0)
            return fail(-EINVAL, "the %s is not UTF-8 text", each->name);
    }
    TRY(request_send(call->sandbox, type, arguments, &result));
    if (!call->json && call->verb->draw)
        call->verb->draw(result);
    else if (call->json || json_is_array(result) || json_object_size(result))
        print_json(json_incref(result));
    return 0;
}

static void add_operand(struct verb *verb, buffer *usage, const struct request_parameter *parameter)
{
    bool is_optional = parameter->kind == PARAMETER_OPTIONAL_TEXT;
    buffer_add(usage, " [", 1 + is_optional);
    for (const char *letter = parameter->name; *letter; letter++)
        buffer_add(usage, &(char){(char)toupper(*letter)}, 1);
    buffer_add(usage, "]", is_optional);
    verb->least += !is_optional;
    verb->most++;
}

static void fill_in(struct verb *verb, const struct request_type *type)
{
    buffer usage = {0};
    struct verb_option *option = verb->options;
    buffer_add(&usage, "NAME", strlen("NAME"));
    verb->least = verb->most = 1;
    for (const struct request_parameter *each = type->parameters; each->name; each++) {
        if (each->kind == PARAMETER_FLAG)
            *option++ = (struct verb_option){each->name, each->letter, NULL, each->help};
        else
            add_operand(verb, &usage, each);
    }
    verb->operands = usage.at;
    verb->summary = type->summary;
    verb->opens_sandbox = true;
    verb->run = run_declared;
}

const struct verb *verbs_complete(const struct verb *listed)
{
    static VEC(struct verb) all;
    for (; listed->name; listed++)
        vec_push(&all, *listed);
    for (const struct request_type *type = request_types; type->verb; type++) {
        size_t i = 0;
        while (i < all.count && strcmp(all.at[i].name, type->verb) != 0)
            i++;
        if (type->summary && i == all.count)
            vec_push(&all, (struct verb){.name = type->verb});
        if (type->summary)
            fill_in(&all.at[i], type);
    }
    vec_push(&all, (struct verb){0});
    return all.at;
}
