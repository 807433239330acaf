/* Makes overlay mounts, attached nowhere. */
#pragma once

#include "fs/family.h"

struct overlay {
    const struct base *base;
    int layer; /* above the base, or -1 */
    int upper, work;
    int scratch; /* a directory for mounts that are needed for a moment */
};

int overlay_mount(const struct overlay *overlay);
