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
