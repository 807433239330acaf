#include "cli/verbs.h"

int print_json(json_t *value)
{
    json_dumpf(value, stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(value);
    return 0;
}

int print_result(const struct invocation *call, const char *key, const char *value)
{
    if (call->json)
        return print_json(json_pack("{ss}", key, value));
    puts(value);
    return 0;
}
