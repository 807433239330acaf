/* Makes overlay mounts, attached nowhere. */
#pragma once

#include "fs/family.h"

struct overlay {
    const struct base *base;
    const struct layer *layer;
    int upper, work;
    int scratch; /* a directory for mounts that are needed for a moment */
    int *wrapper; /* gets the mount that a base with the store below it is seen through */
};

int overlay_mount(const struct overlay *overlay);
/* Of two directories at least, the top one first. */
int overlay_read_only(const string_list *layers);
/* A keeper that is killed while it mounts leaves a mount there. */
void overlay_clear_scratch(int scratch);
