/* Makes the overlay of a volume, as a mount that is attached nowhere; init puts it in its place.
 *
 * From the top down it has the upper directory, the layers of checkpoints, the fixed layers that
 * hide paths, and the base. It is volatile, so that it never syncs: the store is what makes a
 * checkpoint durable. metacopy is off, so a file in the upper directory always has its own
 * content. */
#pragma once

#include "fs/mount/graft.h"
#include "fs/volume/volume_set.h"

/* The overlays that a volume's mount is made of, which may have to be told to look again. */
struct inner_mounts {
    fd_list plain;
    struct grafts grafts;
};

#define INNER_MOUNTS_NONE ((struct inner_mounts){.grafts = GRAFTS_NONE})
void inner_mounts_release(struct inner_mounts *inner);

struct overlay {
    const struct base *base;
    const struct layer *layer;
    int upper, work;
    int scratch; /* a directory for mounts that are needed for a moment */
    struct inner_mounts *inner;
};

/* Fails, and says why, if there is no overlayfs to be had. */
int overlay_probe(void);
int overlay_mount(const struct overlay *overlay);
/* Of two directories at least, the top one first. */
int overlay_read_only(const string_list *layers);
/* A keeper that is killed while it mounts leaves a mount there. */
void overlay_clear_scratch(int scratch);
