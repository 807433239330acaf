/* What a manifest holds: a sandbox's volume set, its commits and its list of checkpoints. */
#pragma once

#include "engine/sandbox.h"
#include "jail/clocks.h"

struct catalog {
    struct sandbox *sandbox;
    bool stored_only; /* leave out the checkpoints that are not in the store yet */
    struct clocks clocks;
    /* What the live instance was mounted at. */
    char lower_id[ID_LENGTH + 1];
    uint64_t lower_place;
};

void catalog_visit(struct codec *codec, void *catalog);
int catalog_load_lower(const struct catalog *catalog, struct file_state *lower);
/* The count and size of the checkpoints of a sandbox that has no keeper, by its directory. It opens
 * none of their content, and is for a process that has no sandbox of its own. */
int catalog_count(int dir, size_t *count, uint64_t *size);
/* Likewise its policy, or NULL. */
json_t *catalog_read_policy(int dir);
