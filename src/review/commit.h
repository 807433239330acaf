/* Takes a sandbox's changes home, and takes them back. */
#pragma once

#include "review/plan.h"

struct commit_request {
    const char *name;  /* of the sandbox */
    deltabox *sandbox; /* may be NULL for an undo */
    string_list paths; /* as the user gave them */
    bool dry_run, undo;
};

/* Writes nothing if the plan has conflicts. */
int commit_run(const struct commit_request *request, struct commit_plan *plan);
/* What was written, merged, in conflict and withheld, with up to `most` paths of each. */
json_t *commit_json(const struct commit_plan *plan, size_t most);
