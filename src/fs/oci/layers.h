/* The layers of images. Each is unpacked once, as a blob directory named for its content, and lives
 * for as long as an image or a volume set has a hard link to its mark. */
#pragma once

#include "base/io.h"
#include "store/blob_dir.h"

#define LAYER_CONTENT "0"
#define LAYER_EMPTY "empty"
#define LAYER_NAME(sum) SHORT_TEXT("stash-%016lx", sum)

/* The store's directory of images and layers, which is made if it is missing. */
int layers_open(void);
/* A directory there, which the first sweep after its release deletes. */
int layers_make_scratch(struct blob_dir **scratch);
/* Syncs a scratch blob directory and gives it its name, unless another has taken that. */
int layer_publish(int images, const struct blob_dir *draft, const char *name);
/* Keeps it for as long as the directory `holder` is there. */
int layer_link_mark(int images, const char *layer, int holder);
/* Links the layers' marks into `holder`, and appends the paths that an overlay takes. */
int image_hold_layers(const string_list *layers, int holder, string_list *paths);
/* Deletes the layers that nothing holds. */
void image_sweep(void);
