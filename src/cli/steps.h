/* A sandbox's history as a list of steps. A hook takes a checkpoint before each tool call, and
 * labels it with the call. So a step begins at a checkpoint, and what it did is the change from
 * there to the next checkpoint on the way to the present, or to the present itself. */
#pragma once

#include <deltabox.h>
#include <jansson.h>

#include "base/scope.h"

struct step {
    const json_t *checkpoint; /* its row of the log */
    const char *from, *to;    /* as `diff` takes them */
};

struct steps {
    json_t *log;
    VEC(struct step) taken; /* those that led to the present, newest first */
};

/* Free them even on failure. */
int steps_load(deltabox *sandbox, struct steps *steps);
void steps_free(struct steps *steps);
/* The step that begins at a checkpoint, which may be one that was undone. NULL names the last. */
int steps_find(const struct steps *steps, deltabox *sandbox, const char *checkpoint,
               struct step *step);
/* `id` may be NULL. The name is an id, a prefix of one or a tag. */
int checkpoint_find(deltabox *sandbox, const char *name, char id[DELTABOX_ID_SIZE]);
