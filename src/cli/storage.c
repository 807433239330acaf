/* cp and gc. */
#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/verbs.h"

static int done(const struct invocation *call)
{
    return call->json ? print_json(json_object()) : 0;
}

/* The colon of NAME:PATH. A host path with one is written ./a:b. */
static const char *find_colon(const char *operand)
{
    const char *at = operand + strcspn(operand, ":/");
    return *at == ':' && at > operand ? at : NULL;
}

int run_cp(const struct invocation *call)
{
    const char *source = call->operands.at[0], *target = call->operands.at[1];
    if (!find_colon(source) == !find_colon(target))
        return fail(-EINVAL, "one of the two paths must be in a sandbox, as NAME:PATH");
    const char *inside = find_colon(source) ? source : target, *colon = find_colon(inside);
    auto_free char *name = must(strndup(inside, (size_t)(colon - inside)));
    deltabox *sandbox = NULL;
    TRY(deltabox_connect(name, &sandbox));
    int result = inside == target ? deltabox_copy_in(sandbox, source, colon + 1)
                                  : deltabox_copy_out(sandbox, colon + 1, target);
    deltabox_close(sandbox);
    return result < 0 ? result : done(call);
}

static int collect(const char *name, const string_list *keep, size_t last)
{
    auto_vec string_list wanted = {0};
    vec_assign(&wanted, keep);
    vec_push(&wanted, NULL);
    deltabox *sandbox = NULL;
    TRY(deltabox_connect(name, &sandbox));
    int dropped = deltabox_gc_with(sandbox, (const char *const *)wanted.at, last);
    deltabox_close(sandbox);
    return dropped;
}

static int collect_everywhere(void)
{
    auto_free char *text = NULL;
    TRY(deltabox_list(&text));
    json_auto_t *list = json_loads(text, 0, NULL);
    int total = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = json_string_value(json_object_get(json_array_get(list, i), "name"));
        bool runs = json_object_get(json_array_get(list, i), "pid");
        int dropped = runs ? collect(name, &(string_list){0}, 0) : 0;
        if (dropped < 0 && dropped != -ECONNREFUSED && dropped != -ENOENT)
            return dropped;
        total += dropped > 0 ? dropped : 0;
    }
    return total;
}

static int read_undo_age(const struct invocation *call, double *age)
{
    enum { DAYS_KEPT = 30, DAY = 86400 };
    const char *text = option_value(call, "undo-days");
    char *end = NULL;
    double days = text ? strtod(text, &end) : DAYS_KEPT;
    if (text && (end == text || *end || !(days >= 0 && days < 1e6)))
        return fail(-EINVAL, "--undo-days takes a number of days, or 0 for all records");
    *age = days * DAY;
    return 0;
}

static int read_last(const struct invocation *call, size_t *last)
{
    const char *text = option_value(call, "last");
    char *end = "";
    long number = text ? strtol(text, &end, 10) : 0;
    *last = (size_t)number;
    return text && (*end || number < 1) ? fail(-EINVAL, "--last takes a number, from 1") : 0;
}

static int free_kept_bases(json_int_t *bytes)
{
    auto_free char *text = NULL;
    TRY(deltabox_gc_bases(&text));
    json_auto_t *freed = json_loads(text, 0, NULL);
    *bytes = field_number(freed, "bytes");
    return 0;
}

static int print_freed(const struct invocation *call, int dropped, json_t *undo, json_int_t bases)
{
    int records = (int)field_number(undo, "records");
    if (call->json)
        return print_json(json_pack("{si sO* so*}", "dropped", dropped, "undo",
                                    records ? undo : NULL, "bases",
                                    bases ? json_pack("{sI}", "bytes", bases) : NULL));
    printf("Checkpoints dropped: %d\n", dropped);
    if (records)
        printf("Undo records freed: %d, of %s\n", records,
               SIZE_TEXT((uint64_t)field_number(undo, "bytes")));
    if (bases)
        printf("Kept copies of workspaces freed: %s\n", SIZE_TEXT((uint64_t)bases));
    return 0;
}

int run_gc(const struct invocation *call)
{
    const string_list *keep = option_values(call, "keep");
    const char *name = call->operands.count ? call->operands.at[0] : NULL;
    auto_free char *text = NULL;
    double age;
    size_t last;
    TRY(read_last(call, &last));
    if ((keep->count || last) && !name)
        return fail(-EINVAL, "%s needs the name of a sandbox", last ? "--last" : "--keep");
    TRY(read_undo_age(call, &age));
    TRY(deltabox_gc_undo(name, age, &text));
    json_auto_t *undo = json_loads(text, 0, NULL);
    int records = (int)field_number(undo, "records");
    int dropped = name ? collect(name, keep, last) : collect_everywhere();
    /* Records outlive their sandbox. */
    dropped = dropped == -ENOENT && records && !keep->count ? 0 : dropped;
    TRY(dropped);
    json_int_t bases = 0;
    if (!name)
        TRY(free_kept_bases(&bases));
    return print_freed(call, dropped, undo, bases);
}
