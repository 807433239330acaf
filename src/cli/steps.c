#include "cli/steps.h"

#include "base/fields.h"
#include "base/io.h"
#include "client/requests.h"

static struct step step_at(const json_t *checkpoint, const char *to)
{
    return (struct step){checkpoint, field_text(checkpoint, "id"), to};
}

/* The log has each checkpoint after its parent, so one pass backwards finds all ancestors. */
int steps_load(deltabox *sandbox, struct steps *steps)
{
    TRY(request_send(sandbox, request_type_find("log"), NULL, &steps->log));
    const json_t *later = NULL;
    for (size_t i = json_array_size(steps->log); i-- > 0;) {
        const json_t *row = json_array_get(steps->log, i);
        if (later ? strcmp(field_text(row, "id"), field_text(later, "parent")) != 0
                  : !field_flag(row, "current"))
            continue;
        vec_push(&steps->taken, step_at(row, later ? field_text(later, "id") : "now"));
        later = row;
    }
    return 0;
}

void steps_free(struct steps *steps)
{
    json_decref(steps->log);
    vec_free(&steps->taken);
}

int checkpoint_find(deltabox *sandbox, const char *name, char id[DELTABOX_ID_SIZE])
{
    auto_message struct message reply = {0};
    TRY(handle_call(sandbox, with_text(json_pack("{ss}", "verb", "find"), "checkpoint", name),
                    &reply));
    if (id)
        format_into(id, DELTABOX_ID_SIZE, "%s", field_text(reply.body, "id"));
    return 0;
}

/* Off the way to the present, only a single child says where a step ended. */
static int find_undone(const json_t *log, const char *id, struct step *step)
{
    const json_t *row, *own = NULL, *child = NULL;
    size_t i, children = 0;
    json_array_foreach(log, i, row) {
        if (strcmp(field_text(row, "id"), id) == 0)
            own = row;
        if (strcmp(field_text(row, "parent"), id) == 0)
            child = row, children++;
    }
    if (!own || children != 1)
        return fail(-EINVAL,
                    "checkpoint %s does not lead to the present, and %s; name both ends, as in "
                    "`deltabox diff NAME FROM TO`",
                    id, children ? "several follow it" : "none follows it");
    *step = step_at(own, field_text(child, "id"));
    return 0;
}

int steps_find(const struct steps *steps, deltabox *sandbox, const char *checkpoint,
               struct step *step)
{
    char id[DELTABOX_ID_SIZE];
    if (checkpoint)
        TRY(checkpoint_find(sandbox, checkpoint, id));
    vec_each(each, &steps->taken)
        if (!checkpoint || strcmp(each->from, id) == 0)
            return *step = *each, 0;
    return checkpoint ? find_undone(steps->log, id, step)
                      : fail(-ENOENT, "\"%s\" has no checkpoint yet, and so no step",
                             deltabox_name(sandbox));
}
