/* A layer need not list the directories that lead to an entry. They are then as the layers below
 * have them: a directory keeps its owner and mode, and a symlink is followed. */
#pragma once

#include <time.h>

#include "base/scope.h"

struct tar_layer {
    int dir, lower; /* the second is -1 if there is no layer below */
    bool has_asked_lower;
    /* Times to set at the end, since each new entry changes its directory's. */
    VEC(struct dir_time {
        char *path;
        struct timespec time;
    }) dirs;
};

/* Makes the directories that lead to `*path`, which has no "..", and opens the last. Replaces the
 * path by the one that it comes to in the layer. */
int tar_layer_open_parent(struct tar_layer *layer, char **path);
/* Keeps what the layers below have in a directory from showing. */
int tar_make_opaque(int dir);
bool tar_is_opaque(int dir);
